/* SPDX-License-Identifier: GPL-2.0 */
/* Turns the monitor's events into records of the alert log. */
#ifndef DMG_REPORT_H
#define DMG_REPORT_H

#include "alert/output.h"
#include "events.h"
#include "monitor/monitor.h"
#include "monitor/pinned_metadata.h"

struct reporter {
	struct output *output;
	const struct policy *policy;
	const struct monitor *monitor; /* NULL for the events of an earlier one */
	const struct pinned_slot *slots;
	uint64_t event_prefix;
	struct alert_memory *memory;
};

/* Saves a draft with output_draft(), for a violation whose holders are still to be found. */
void report_draft(struct reporter *reporter, const struct dmg_violation_event *event);

void report_violation(struct reporter *reporter, const struct dmg_violation_event *event);
void report_counts(struct reporter *reporter, const struct dmg_counts_event *counts);

#endif
