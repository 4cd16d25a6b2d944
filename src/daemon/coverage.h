/* SPDX-License-Identifier: GPL-2.0 */
/* Notices lost coverage, says so once, makes up for it, and says when it is back. */
#ifndef DMG_DAEMON_COVERAGE_H
#define DMG_DAEMON_COVERAGE_H

#include "daemon/backoff.h"
#include "drivers/drivers.h"

enum loss_cause {
	LOSS_TABLE_FULL,
	LOSS_RING_FULL,
	LOSS_RECURSION,
	LOSS_UNDECIDED,
	LOSS_WALK_FAILED,
	LOSS_PROFILE_MISSED,
	LOSS_CAUSE_COUNT,
};

/* What has been reported of the kernel's counts. */
struct coverage_memory {
	struct backoff backoffs[LOSS_CAUSE_COUNT];
	bool unmatched_reported;
};

struct coverage {
	struct monitor *monitor;
	struct output *output;
	struct drivers *drivers;
	struct coverage_memory *memory;
	struct quiet_period quiet_periods[LOSS_CAUSE_COUNT];
	uint64_t lost_hooks;
	bool is_supervised; /* a long episode would be taken for blindness */
};

void coverage_report_at_start(struct coverage *coverage);
void coverage_report_loss(struct output *output, const char *cause, const char *meaning);

/* After a change of monitor, with which some counts begin again. */
void coverage_rebase(struct coverage *coverage);

/* Reports the hooks that have gone missing or silent, or fire again, since the last call. */
void coverage_report_hooks(struct coverage *coverage);

/* Looks at the counters. Returns when to look again, or 0 if only a bell will call for it. */
uint64_t coverage_check(struct coverage *coverage, uint64_t now);

uint64_t coverage_losses(const struct coverage *coverage, enum loss_cause cause);

/* A new array of the present causes of lost coverage. */
json_object *coverage_lost(const struct coverage *coverage);
void coverage_describe(const struct coverage *coverage, json_object *status);

#endif
