// SPDX-License-Identifier: GPL-2.0
#include "ship/notice.h"

#include <inttypes.h>

#include "base/util.h"
#include "ship/stop.h"

int notice_state_init(struct notice_state *notices, const char *sink_name, struct error *error)
{
	*notices = (struct notice_state){ .sink_name = sink_name, .log_active_ms = monotonic_ms() };
	return record_source_init(&notices->source, SHIPPER_NAME, error);
}

static json_object *begin(struct notice_state *notices, const char *kind, enum severity severity)
{
	json_object *record = record_begin(&notices->source, kind, severity, 0);

	/* The sequence counts the daemon's records. */
	json_object_object_del(json_at(record, "event"), "sequence");
	json_set_text(record, "dmguard.ship.sink", notices->sink_name);
	return record;
}

json_object *notice_test(struct notice_state *notices)
{
	json_object *record = begin(notices, "test", SEVERITY_LOW);

	json_set_text(record, "message", "TEST: sent by dmguard-ship --test; nothing was detected");
	json_set_text(record, "event.kind", "alert");
	json_append(record, "tags", json_text("dmguard-test"));
	json_set_flag(record, "dmguard.test", true);
	return record;
}

json_object *notice_heartbeat(struct notice_state *notices, bool monitor_is_silent)
{
	json_object *record = monitor_is_silent ?
				      begin(notices, "monitor-silent", SEVERITY_MEDIUM) :
				      begin(notices, "ship-heartbeat", SEVERITY_LOW);
	int64_t idle = (monotonic_ms() - notices->log_active_ms) / 1000;

	if (monitor_is_silent)
		json_set_format(record, "message",
				"the monitor has written nothing for %" PRId64 " s", idle);
	else
		json_set_text(record, "message", "the shipper is running");
	json_set_number(record, "dmguard.ship.log_idle_seconds", idle);
	json_set_number(record, "dmguard.ship.set_aside", notices->dead_letters);
	return record;
}

json_object *notice_gap(struct notice_state *notices, const struct log_position *position,
			const char *message)
{
	json_object *record = begin(notices, "ship-gap", SEVERITY_MEDIUM);

	/* The id stays the same when this part of the log is sent again. */
	json_set_format(record, "event.id", "gap-%016" PRIx64 "-%" PRIu64,
			hash_text(position->head, json_text_at(record, "host.name")),
			position->offset);
	json_set_text(record, "message", message);
	return record;
}

json_object *notice_unreadable(struct notice_state *notices, const char *message)
{
	json_object *record = begin(notices, "ship-gap", SEVERITY_MEDIUM);

	json_set_format(record, "message", "%s; delivery waits", message);
	return record;
}

json_object *notice_rejected(struct notice_state *notices, const char *first_id, uint64_t count)
{
	json_object *record = begin(notices, "ship-rejected", SEVERITY_MEDIUM);

	json_set_format(record, "event.id", "rejected-%016" PRIx64, hash_text(FNV_SEED, first_id));
	json_set_format(record, "message",
			"records that this sink rejected are set aside on the host: %" PRIu64,
			count);
	json_set_text(record, "dmguard.alert_id", first_id);
	json_set_number(record, "dmguard.count", count);
	return record;
}
