/* SPDX-License-Identifier: GPL-2.0 */
/* What every kind of audit ends in: a JSON report, and an exit status that follows from it. */
#ifndef DMG_AUDIT_OUTCOME_H
#define DMG_AUDIT_OUTCOME_H

#include "base/json.h"

enum {
	EXIT_CLEAN,
	EXIT_FINDINGS,
	EXIT_INCOMPLETE,
};

struct outcome {
	json_object *report;
	bool has_findings;
	bool is_incomplete;
	int command_status; /* as in a shell's $? */
};

struct outcome outcome_begin(const char *kind);

/* A limit is something that this kind of audit never examines. */
void outcome_add_limit(struct outcome *outcome, const char *cause, const char *message);

/* A gap is something that it should have examined. Only the first of each cause is kept. */
void outcome_add_gap(struct outcome *outcome, const char *cause, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

bool outcome_has_gap(const struct outcome *outcome, const char *cause);

/* A new list of the report's gaps. */
json_object *outcome_gaps(json_object *report);

/* Puts the result in the report, and returns the exit status. */
int outcome_conclude(struct outcome *outcome);

/* The limits go to standard output, and the gaps to standard error. */
void outcome_print_limits(const struct outcome *outcome);
void outcome_log_gaps(const struct outcome *outcome);

#endif
