/* SPDX-License-Identifier: GPL-2.0 */
/* Begins a record with the fields that all records have, in Elastic Common Schema. */
#ifndef DMG_ALERT_RECORD_H
#define DMG_ALERT_RECORD_H

#include "base/error.h"
#include "base/json.h"
#include "base/names.h"

#define RECORD_SCHEMA 1

/* Who writes records, and on which host. */
struct record_source {
	const char *agent;
	uint64_t run; /* random, so that ids differ between runs and hosts */
	uint64_t sequence;
	char boot_id[40];
	char machine_id[40];
};

int record_source_init(struct record_source *source, const char *agent, struct error *error);

/* The time is CLOCK_BOOTTIME, or 0 for now. */
json_object *record_begin(struct record_source *source, const char *kind, enum severity severity,
			  uint64_t boot_time_ns);

#endif
