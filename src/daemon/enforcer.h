/* SPDX-License-Identifier: GPL-2.0 */
/* The part of enforcement that a hook cannot do: acting on other processes. */
#ifndef DMG_DAEMON_ENFORCER_H
#define DMG_DAEMON_ENFORCER_H

#include "alert/output.h"
#include "monitor/monitor.h"

/* What has been reported of the limits. */
struct enforcer_memory {
	uint64_t kill_limit_window;
	bool quarantine_full;
};

struct enforcer {
	struct monitor *monitor;
	struct output *output;
	struct enforcer_memory *memory;
};

/* While no daemon can signal the condemned, each is killed as it leaves a system call or a CPU. */
void enforcer_kill_from_bpf(struct enforcer *enforcer, bool enable);

/* Kills the condemned. Returns whether sentences remain that only a later call can clear away. */
bool enforcer_kill_targets(struct enforcer *enforcer);

/* Finds who holds an ordinary mapping of the freed page, and completes the violation with it. */
void enforcer_find_holders(struct enforcer *enforcer, struct dmg_violation_event *event);

/* The same for the pages whose alerts were folded. */
void enforcer_finish_searches(struct enforcer *enforcer);

/* Reports a limit that was reached, and lifts the bars once the quarantine has room again. */
void enforcer_check_limits(struct enforcer *enforcer);

#endif
