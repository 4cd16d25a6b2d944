/* SPDX-License-Identifier: GPL-2.0 */
/* Turns the monitor's log records and status during a watch into findings and gaps. */
#ifndef DMG_AUDIT_COLLECTOR_H
#define DMG_AUDIT_COLLECTOR_H

#include "audit/outcome.h"
#include "base/names.h"

struct collector {
	struct outcome *outcome;
	enum severity fail_on;
	bool fails_on_habits;
	bool accepts_btf_file;
	bool has_begun;		   /* the records of the monitor's own start have been taken */
	json_object *known_alerts; /* the severity and the story of each, by id */
	uint64_t alerts;
	uint64_t repeats; /* folded into an alert, or over the rate limit */
	uint64_t unlisted;
};

/* Returns whether the record is a finding of its own. An alert gets an empty `story`. */
bool collector_take_record(struct collector *collector, json_object *record);

/* Whether the monitor counted more violations between two statuses than it logged. */
bool collector_lacks_records(const struct collector *collector, json_object *first,
			     json_object *last);

/* The last status is NULL if the monitor did not answer. */
void collector_compare_statuses(struct collector *collector, json_object *first, json_object *last);
void collector_close(struct collector *collector);

#endif
