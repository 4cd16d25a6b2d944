/* SPDX-License-Identifier: GPL-2.0 */
/* Records in the Open Cybersecurity Schema Framework. */
#ifndef DMG_SHIP_OCSF_H
#define DMG_SHIP_OCSF_H

#include "base/json.h"

/*
 * An alert becomes a Detection Finding, and any other record a Base Event. The new object holds
 * references to the record's values.
 */
json_object *ocsf_from_record(json_object *record);

#endif
