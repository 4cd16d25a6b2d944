/* SPDX-License-Identifier: GPL-2.0 */
/* Compiles the policy for the BPF programs, and puts it in force in one step. */
#ifndef DMG_MONITOR_POLICY_TABLE_H
#define DMG_MONITOR_POLICY_TABLE_H

#include "monitor/monitor.h"

/*
 * Resolves the files and users that exceptions name. Those can change, so it is useful to call this
 * again with the same policy.
 */
void policy_table_install(const struct monitor *monitor, const struct policy *policy);

/* Whether an exception names a file, a user or a date, and so has to be resolved again. */
bool policy_table_can_go_stale(const struct policy *policy);

/* These take the index of an exception in the policy. The first returns NULL for an active one. */
const char *policy_table_why_inactive(const struct monitor *monitor, size_t exception);
uint64_t policy_table_hits(const struct monitor *monitor, size_t exception);

/* Whether an active exception has this fingerprint. If so, it gets the hits. */
bool policy_table_excepts(const struct monitor *monitor, uint64_t fingerprint, uint64_t hits);

/* The hash by which a policy rule names a module or a profile. */
uint64_t rule_name(const struct monitor *monitor, const char *name);

enum dmg_mode policy_strongest_mode(const struct policy *policy);

#endif
