/* SPDX-License-Identifier: GPL-2.0 */
/* Does the part of enforcement that a hook cannot: finding and killing other processes. */
#ifndef DMG_DAEMON_ENFORCER_H
#define DMG_DAEMON_ENFORCER_H

#include "alert/output.h"
#include "monitor/monitor.h"

/* Which limits have been reported as reached. This outlives the daemon. */
struct enforcer_memory {
	uint64_t kill_limit_window;
	bool quarantine_full;
};

struct enforcer {
	struct monitor *monitor;
	struct output *output;
	struct enforcer_memory *memory;
};

/*
 * For when no daemon can signal the kill targets. While it is enabled, a BPF program kills each
 * target as it leaves a system call or a CPU.
 */
void enforcer_kill_from_bpf(struct enforcer *enforcer, bool enable);

/* Kills the targets. Returns whether kill entries remain that a later call has to drop. */
bool enforcer_kill_targets(struct enforcer *enforcer);

/* Finds who holds an ordinary mapping of the freed page, and completes the violation with it. */
void enforcer_find_holders(struct enforcer *enforcer, struct dmg_violation_event *event);

/* Runs the same search for the blocks whose alerts were folded or dropped. */
void enforcer_finish_searches(struct enforcer *enforcer);

/* Reports a limit that was reached, and drops the deny entries once the quarantine has room. */
void enforcer_check_limits(struct enforcer *enforcer);

#endif
