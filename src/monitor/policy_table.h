/* SPDX-License-Identifier: GPL-2.0 */
/* Compiles the policy for the BPF programs, and puts it in force in one step. */
#ifndef DMG_MONITOR_POLICY_TABLE_H
#define DMG_MONITOR_POLICY_TABLE_H

#include "monitor/monitor.h"

/* Looks up the files and users of the exceptions, so it is worth calling again with one policy. */
void policy_table_install(const struct monitor *monitor, const struct policy *policy);

/* Whether the policy names a file or a user. */
bool policy_table_can_go_stale(const struct policy *policy);

/* Adds the exceptions of the policy in force, with their hits. */
void policy_table_describe(const struct monitor *monitor, const struct policy *policy,
			   json_object *status);

/* The hash by which a clause names a module or a profile. */
uint64_t rule_name(const struct monitor *monitor, const char *name);

enum dmg_mode policy_strongest_mode(const struct policy *policy);

#endif
