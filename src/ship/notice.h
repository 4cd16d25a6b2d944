/* SPDX-License-Identifier: GPL-2.0 */
/* The records that the shipper makes itself. Each function returns a new one. */
#ifndef DMG_SHIP_NOTICE_H
#define DMG_SHIP_NOTICE_H

#include "alert/log_reader.h"
#include "alert/record.h"

#define SHIPPER_NAME "dmguard-ship"

/* The state that one sink's notices report. */
struct notice_state {
	struct record_source source;
	const char *sink_name;
	int64_t log_active_ms; /* when the log last had a record, or the shipper started */
	uint64_t dead_letters;
};

int notice_state_init(struct notice_state *notices, const char *sink_name, struct error *error);

json_object *notice_test(struct notice_state *notices);
json_object *notice_heartbeat(struct notice_state *notices, bool monitor_is_silent);
json_object *notice_gap(struct notice_state *notices, const struct log_position *position,
			const char *message);
json_object *notice_unreadable(struct notice_state *notices, const char *message);
json_object *notice_rejected(struct notice_state *notices, const char *first_id, uint64_t count);

#endif
