// SPDX-License-Identifier: GPL-2.0
#include "ship/sink.h"

#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/names.h"
#include "base/util.h"
#include "ship/batch.h"
#include "ship/cursor.h"
#include "ship/stop.h"
#include "ship/window.h"

#define FIRST_PAUSE_MS 250
#define MAX_PAUSE_MS   30000
#define REMINDER_MS    600000
#define SAVE_EVERY_MS  500
#define CHECK_EVERY_MS 100
/* Skipped lines count too, so that a stop request is seen in time. */
#define MAX_LINES_PER_BATCH 4096

struct sink {
	const struct config *shared;
	const struct sink_config *config;
	bool once;
	struct sink_metrics *metrics;

	struct log_reader *reader;
	struct cursor cursor;
	struct connection conn;
	struct notice_state notices;
	struct batch batch;
	struct window window;
	struct checkpoint sent;

	bool is_at_end, in_bad_lines, is_silent, is_unreadable, save_failed, has_files;
	int64_t saved_ms, heartbeat_ms, logged_ms;
	int pause_ms; /* 0 while all is well */
};

static bool is_acknowledged(const struct sink *sink)
{
	return !protocol_of(sink->config)->check;
}

static bool is_all_safe(const struct sink *sink)
{
	return sink->window.safe.bytes == sink->sent.bytes;
}

/* A record that gives no severity is not held back for it. */
static bool is_wanted(const struct sink_config *config, json_object *record)
{
	int64_t severity = json_number_at(record, "event.severity");

	return (!config->only_alerts || field_is_alert(record)) &&
	       (severity < SEVERITY_LOW || severity >= config->min_severity);
}

static int notify(struct sink *sink, json_object *notice, struct error *error)
{
	/* No least severity hides that records are missing. */
	bool tells_of_loss = json_number_at(notice, "event.severity") > SEVERITY_LOW;

	if (!sink->config->only_alerts && (tells_of_loss || is_wanted(sink->config, notice)))
		return batch_add_own(&sink->batch, notice, error);
	json_object_put(notice);
	return 0;
}

static int take_item(struct sink *sink, int item, const struct log_entry *entry,
		     struct error *error)
{
	struct log_position position = log_reader_position(sink->reader);
	bool was_reported = item == LOG_BAD_LINE && sink->in_bad_lines;

	sink->in_bad_lines = item == LOG_BAD_LINE;
	if (item == LOG_RECORD) {
		sink->notices.log_active_ms = monotonic_ms();
		if (!is_wanted(sink->config, entry->record))
			return 0;
		if (!sink->metrics->waiting_since_ms)
			sink->metrics->waiting_since_ms = field_milliseconds(entry->record);
		return batch_add(&sink->batch, entry, error);
	}
	if (was_reported)
		return 0;
	log_line("%s: %s", sink->config->name, entry->notice.text);
	return notify(sink, notice_gap(&sink->notices, &position, entry->notice.text), error);
}

/* The heartbeat changes kind when the log is silent, so that it cannot hide a dead monitor. */
static int add_heartbeat(struct sink *sink, struct error *error)
{
	int64_t now = monotonic_ms(), silence = sink->shared->silence_seconds * 1000L;
	int64_t interval = sink->shared->heartbeat_seconds * 1000L;
	bool is_silent =
		silence && !sink->is_unreadable && now - sink->notices.log_active_ms >= silence;
	bool became_silent = is_silent && !sink->is_silent;

	sink->is_silent = is_silent;
	if (sink->once || !(became_silent || (interval && now - sink->heartbeat_ms >= interval)))
		return 0;
	sink->heartbeat_ms = now;
	return notify(sink, notice_heartbeat(&sink->notices, is_silent), error);
}

/* A log that cannot be read says nothing about the monitor, so it has a notice of its own. */
static int add_unreadable(struct sink *sink, const struct error *cause, struct error *error)
{
	bool was_reported = sink->is_unreadable;

	sink->is_unreadable = true;
	if (was_reported || sink->once)
		return add_heartbeat(sink, error);
	return notify(sink, notice_unreadable(&sink->notices, cause->text), error);
}

static int fill_batch(struct sink *sink, struct error *unreadable, struct error *error)
{
	struct batch *batch = &sink->batch;
	struct log_entry entry;
	int err = 0;

	if (batch->unreported)
		err = notify(
			sink,
			notice_rejected(&sink->notices, batch->first_unreported, batch->unreported),
			error);
	batch->unreported = 0;
	sink->is_at_end = false;
	for (int lines = 0; !err && !batch_is_full(batch) && lines < MAX_LINES_PER_BATCH; lines++) {
		int item = log_reader_next(sink->reader, &entry);

		sink->is_at_end = item < 0 || item == LOG_END;
		if (item < 0) {
			*unreadable = entry.notice;
			return add_unreadable(sink, unreadable, error);
		}
		sink->is_unreadable = false;
		if (item == LOG_END)
			return add_heartbeat(sink, error);
		err = take_item(sink, item, &entry, error);
	}
	return err;
}

/* A failure is logged once. It only makes a restart repeat records. */
static void save(struct sink *sink)
{
	sink->saved_ms = monotonic_ms();

	int err = cursor_save(&sink->cursor, &sink->window.safe.position);

	if (err && !sink->save_failed)
		log_line("cannot save %s (%s): a restart will repeat records", sink->cursor.path,
			 strerror(-err));
	sink->save_failed = err;
}

static void note_success(struct sink *sink)
{
	if (sink->pause_ms)
		log_line("%s: delivering again", sink->config->name);
	sink->pause_ms = 0;
	sink->metrics->is_failing = false;
}

/* Advances the safe checkpoint. A receiver may close an idle connection, which is no failure. */
static int check_connection(struct sink *sink, struct error *error)
{
	uint64_t in_transit = 0;

	if (!is_acknowledged(sink) &&
	    protocol_of(sink->config)->check(&sink->conn, &in_transit, error)) {
		if (!is_all_safe(sink))
			return -EPIPE;
		connection_close(&sink->conn);
	}
	if (window_advance(&sink->window, &sink->sent, in_transit, monotonic_ms()))
		note_success(sink);
	return 0;
}

/* Seeks back to the last position that the sink is known to have received. */
static int rewind_log(struct sink *sink)
{
	batch_clear(&sink->batch);
	sink->sent = (struct checkpoint){ sink->window.safe.position, sink->conn.bytes_written };
	window_reset(&sink->window, &sink->sent);
	log_reader_seek(sink->reader, &sink->sent.position);
	return -EAGAIN;
}

static int step(struct sink *sink, struct error *error)
{
	bool was_unreadable = sink->is_unreadable;
	struct error unreadable = {};

	/* A secret that is missing must show at the start, and not with the first alert. */
	if (!sink->has_files) {
		if (config_try_files_of(sink->config, error))
			return -EAGAIN;
		sink->has_files = true;
		note_success(sink);
	}
	if ((!sink->batch.count && fill_batch(sink, &unreadable, error)) ||
	    check_connection(sink, error))
		return rewind_log(sink);

	bool has_messages = sink->batch.count;

	if (batch_deliver(&sink->batch, error))
		return is_acknowledged(sink) ? -EAGAIN : rewind_log(sink);
	sink->sent =
		(struct checkpoint){ log_reader_position(sink->reader), sink->conn.bytes_written };
	if (check_connection(sink, error))
		return rewind_log(sink);
	if (unreadable.text[0]) {
		*error = unreadable;
		return -EACCES;
	}
	if (was_unreadable || (has_messages && is_acknowledged(sink)))
		note_success(sink);
	sink->metrics->waiting_since_ms = 0;
	return 0;
}

static void back_off(struct sink *sink, int err, const struct error *error)
{
	int64_t now = monotonic_ms();

	sink->metrics->is_failing = true;
	sink->metrics->failures++;
	if (!sink->pause_ms || now - sink->logged_ms >= REMINDER_MS) {
		log_line("%s: %s; trying again until it works", sink->config->name, error->text);
		sink->logged_ms = now;
	}
	sink->pause_ms = MIN(sink->pause_ms ? 2 * sink->pause_ms : FIRST_PAUSE_MS, MAX_PAUSE_MS);

	/* Hosts that lost a receiver together should not all return at once. */
	int jitter = (int)(clock_ns(CLOCK_MONOTONIC) % (sink->pause_ms / 4));
	int pause = MAX(sink->pause_ms - jitter, sink->conn.retry_after_seconds * 1000);

	sink->conn.retry_after_seconds = 0;
	/* The connection stays up when it is the log that failed. */
	if (err != -EACCES)
		connection_close(&sink->conn);
	save(sink);
	stop_or_sleep(pause);
}

/* Waits until what was sent is safe, so that the next run need not repeat it. */
static int finish(struct sink *sink, struct error *error)
{
	int64_t grace = sink->once ? sink->config->timeout_seconds * 1000L : 1000;
	int64_t deadline = monotonic_ms() + sink->window.length_ms + grace;
	int err = 0;

	window_wait_for(&sink->window, &sink->sent);
	while (!is_all_safe(sink) && !(err = check_connection(sink, error)) && !is_all_safe(sink)) {
		if (monotonic_ms() > deadline)
			return error_set(error, "the receiver has stopped reading");
		poll(NULL, 0, CHECK_EVERY_MS);
	}
	return err;
}

int sink_run(struct sink *sink)
{
	struct error error = {};
	int err = 0;

	while (!stop_is_requested()) {
		err = step(sink, &error);
		sink->metrics->set_aside = (long long)sink->notices.dead_letters;

		bool is_idle = sink->is_at_end && !sink->batch.unreported;

		if (sink->once && (err || is_idle))
			break;
		if (monotonic_ms() - sink->saved_ms >= SAVE_EVERY_MS)
			save(sink);
		if (err && !stop_is_requested())
			back_off(sink, err, &error);
		else if (is_idle)
			log_reader_wait(sink->reader, stop_descriptor(),
					is_all_safe(sink) ? 1000 : CHECK_EVERY_MS);
	}
	if (!err)
		err = finish(sink, &error);
	if (err && sink->once)
		log_line("%s: %s", sink->config->name, error.text);
	save(sink);
	return sink->save_failed || (err && sink->once) ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int sink_init(struct sink *sink, const struct config *config, size_t index, bool once,
		     struct error *error)
{
	*sink = (struct sink){
		.shared = config,
		.config = &config->sinks[index],
		.once = once,
		.batch = { .conn = &sink->conn,
			   .notices = &sink->notices,
			   .state_folder = config->state_folder },
		.window.length_ms = config->sinks[index].resend_seconds * 1000L,
		.heartbeat_ms = monotonic_ms(),
	};
	connection_init(&sink->conn, sink->config);
	if (cursor_open(&sink->cursor, config->state_folder, sink->config->name, error) ||
	    batch_init(&sink->batch, error))
		return -EINVAL;
	if (notice_state_init(&sink->notices, sink->config->name, error))
		return error_set(error, "cannot make ids for the shipper's own records: %s",
				 error->text);
	if (once && access(config->log, F_OK))
		return error_set(error, "cannot read %s: %s", config->log, strerror(errno));
	if (log_reader_open(&sink->reader, config->log, LOG_FOLLOW, error))
		return -EINVAL;
	sink->window.safe.position = sink->cursor.saved;
	rewind_log(sink);
	return 0;
}

int sink_open(struct sink **sink, const struct config *config, size_t index, bool once,
	      struct sink_metrics *metrics, struct error *error)
{
	*sink = calloc(1, sizeof(**sink));
	if (!*sink)
		return error_set(error, "out of memory");

	int err = sink_init(*sink, config, index, once, error);

	(*sink)->metrics = metrics;
	return err;
}

void sink_close(struct sink *sink)
{
	if (!sink)
		return;
	batch_free(&sink->batch);
	connection_close(&sink->conn);
	log_reader_close(&sink->reader);
	cursor_close(&sink->cursor);
	free(sink);
}
