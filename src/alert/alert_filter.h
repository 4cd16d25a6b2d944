/* SPDX-License-Identifier: GPL-2.0 */
/* Filters the records of the alert log by their fields and their time. */
#ifndef DMG_ALERT_ALERT_FILTER_H
#define DMG_ALERT_ALERT_FILTER_H

#include "base/json.h"
#include "base/timestamp.h"

enum alert_field {
	FIELD_KIND,
	FIELD_SEVERITY,
	FIELD_DOMAIN,
	FIELD_RESPONSE,
	FIELD_FINGERPRINT,
	FIELD_MODULE,
	FIELD_FUNCTION,
	FIELD_PROFILE,
	FIELD_HOST,
	/* The fields above describe the bug, and those below the process. */
	FIELD_PID,
	FIELD_PROCESS,
	FIELD_UID,
	FIELD_CONTAINER,
	FIELD_POD,
	FIELD_COUNT,
};

const char *alert_field_name(enum alert_field field);
const char *alert_field_text(json_object *record, enum alert_field field);

/* Copies every JSON path that a filter reads for this field. */
void alert_field_copy(json_object *to, json_object *from, enum alert_field field);

struct alert_filter {
	json_object *wanted[FIELD_COUNT]; /* arrays of accepted values; NULL accepts any */
	struct timestamp since;
	struct timestamp until; /* not included */
	bool all;		/* other records as well as alerts */
};

void alert_filter_free(struct alert_filter *filter);

/* Adds a comma-separated list of accepted values. */
int alert_filter_add(struct alert_filter *filter, enum alert_field field, const char *values,
		     struct error *error);

/* Refuses a value that no record can have, since a misspelling would hide every alert. */
int alert_filter_check(const struct alert_filter *filter, struct error *error);

bool alert_filter_takes_time(const struct alert_filter *filter, json_object *record);
bool alert_filter_takes_fields(const struct alert_filter *filter, json_object *record);
bool alert_filter_takes(const struct alert_filter *filter, json_object *record);

bool is_alert(json_object *record);

#endif
