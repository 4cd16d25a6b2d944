/* SPDX-License-Identifier: GPL-2.0 */
/* Counts violations, folded repeats included, grouped by the values of some fields. */
#ifndef DMG_ALERT_ALERT_GROUPS_H
#define DMG_ALERT_ALERT_GROUPS_H

#include "alert/alert_filter.h"

struct alert_groups {
	enum alert_field by[FIELD_COUNT];
	size_t by_count;
	json_object *groups; /* by key */
	json_object *alerts; /* by id: the fields that its repeats inherit, as JSON text */
};

void alert_groups_free(struct alert_groups *groups);

/* Adds a comma-separated list of fields to group by. */
int alert_groups_by(struct alert_groups *groups, const char *names, struct error *error);

/* Call it with every record of the log, in order. */
void alert_groups_count(struct alert_groups *groups, const struct alert_filter *filter,
			json_object *record);

/* Prints the largest group first. Returns the number of groups. */
size_t alert_groups_print(const struct alert_groups *groups, bool as_json);

#endif
