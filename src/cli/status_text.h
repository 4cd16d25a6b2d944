/* SPDX-License-Identifier: GPL-2.0 */
/* Shows the daemon's status to a person. */
#ifndef DMG_CLI_STATUS_TEXT_H
#define DMG_CLI_STATUS_TEXT_H

#include "base/json.h"

void status_print(json_object *status);

#endif
