/* SPDX-License-Identifier: GPL-2.0 */
/* Counts violations by the values of some fields, with those that were folded into an alert. */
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

/* Adds the names of fields that commas divide. */
int alert_groups_by(struct alert_groups *groups, const char *names, struct error *error);

/* Takes every record of the log, in order. */
void alert_groups_count(struct alert_groups *groups, const struct alert_filter *filter,
			json_object *record);

/* The largest first. Returns how many there are. */
size_t alert_groups_print(const struct alert_groups *groups, bool as_json);

#endif
