/* SPDX-License-Identifier: GPL-2.0 */
/* The records that the shipper makes itself. Each function returns a new one. */
#ifndef DMG_SHIP_NOTICE_H
#define DMG_SHIP_NOTICE_H

#include "alert/log_reader.h"
#include "alert/record.h"

#define SHIPPER_NAME "dmguard-ship"

/* The state that one sink's notices report. */
struct noticer {
	struct record_source source;
	const char *sink_name;
	int64_t log_active_ms; /* when the log last had a record, or the shipper started */
	uint64_t dead_letters;
};

int noticer_init(struct noticer *noticer, const char *sink_name, struct error *error);

json_object *notice_test(struct noticer *noticer);
json_object *notice_heartbeat(struct noticer *noticer, bool monitor_is_silent);
json_object *notice_gap(struct noticer *noticer, const struct log_position *position,
			const char *message);
json_object *notice_rejected(struct noticer *noticer, const char *first_id, uint64_t count);

#endif
