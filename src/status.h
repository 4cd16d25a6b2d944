/* SPDX-License-Identifier: GPL-2.0 */
/* The daemon's answer to `dmguard status`. */
#ifndef DMG_STATUS_H
#define DMG_STATUS_H

#include "coverage.h"

json_object *status_to_json(const struct coverage *coverage, const struct policy *policy);

#endif
