/* SPDX-License-Identifier: GPL-2.0 */
/* Turns what the monitor writes and shows during a watch into findings and gaps. */
#ifndef DMG_AUDIT_ACCOUNT_H
#define DMG_AUDIT_ACCOUNT_H

#include "audit/outcome.h"
#include "base/names.h"

struct account {
	struct outcome *outcome;
	enum severity fail_on;
	bool accepts_btf_file;
	json_object *severities; /* of the alerts so far, by id */
	uint64_t alerts;
	uint64_t repeats; /* folded, or over the rate */
	uint64_t unlisted;
};

/* Returns whether the record tells of a violation. */
bool account_take_record(struct account *account, json_object *record);

/* Whether the monitor counted more violations between two statuses than the records tell of. */
bool account_lacks_records(const struct account *account, json_object *first, json_object *last);

/* The last is NULL if the monitor did not answer. */
void account_compare_statuses(struct account *account, json_object *first, json_object *last);
void account_close(struct account *account);

#endif
