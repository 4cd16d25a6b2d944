/* SPDX-License-Identifier: GPL-2.0 */
/* Builds the daemon's reply to `dmguard status`. */
#ifndef DMG_DAEMON_STATUS_H
#define DMG_DAEMON_STATUS_H

#include "daemon/coverage.h"

#define STATUS_SCHEMA 1

json_object *status_to_json(const struct coverage *coverage, const struct policy *policy);

json_object *status_describe_hook(enum dmg_hook id, const struct hook *hook);
void status_add_hooks(json_object *status, const struct monitor *monitor);

#endif
