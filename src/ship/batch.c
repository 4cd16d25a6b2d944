// SPDX-License-Identifier: GPL-2.0
#include "ship/batch.h"

#include <string.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/names.h"
#include "base/util.h"
#include "ship/dead_letter.h"
#include "ship/encode.h"

/* Counts log lines and wire bytes. With this, MAX_SINKS sinks fit into 32 MiB. */
#define FULL_BYTES (512 << 10)
/* An alerts-only webhook may page somebody, so it is probed only after this many rejections. */
#define REJECTIONS_TO_PROBE 10
/* An ambiguous failure is first just retried. Then a record must fail this often to be blamed. */
#define PLAIN_RETRIES	  2
#define FAILURES_TO_BLAME 4

int batch_init(struct batch *batch, struct error *error)
{
	batch->messages = calloc(batch->conn->sink->batch_records, sizeof(*batch->messages));
	return batch->messages ? 0 : error_set(error, "out of memory");
}

void batch_clear(struct batch *batch)
{
	while (batch->count)
		message_free(&batch->messages[--batch->count]);
	batch->bytes = 0;
}

void batch_free(struct batch *batch)
{
	batch_clear(batch);
	free(batch->messages);
}

bool batch_is_full(const struct batch *batch)
{
	return batch->count == (size_t)batch->conn->sink->batch_records ||
	       batch->bytes >= FULL_BYTES;
}

int batch_add(struct batch *batch, const struct log_entry *entry, struct error *error)
{
	struct message *message = &batch->messages[batch->count];

	if (message_encode(message, batch->conn->sink, entry->record, entry->line, entry->length))
		return error_set(error, "out of memory");
	batch->count++;
	batch->bytes += entry->length + message->length;
	return 0;
}

int batch_add_own(struct batch *batch, json_object *record, struct error *error)
{
	int err = batch_add(batch, &(struct log_entry){ .record = record }, error);

	json_object_put(record);
	return err;
}

/* A sink that rejects even a heartbeat is misconfigured, and the records are not to blame. */
static bool accepts_heartbeat(struct batch *batch, struct error *error)
{
	const struct sink_config *sink = batch->conn->sink;
	auto_json json_object *heartbeat = notice_heartbeat(batch->notices, false);
	struct message message;
	struct error answer;

	if (message_encode(&message, sink, heartbeat, NULL, 0))
		return false;

	bool is_accepted =
		protocol_of(sink)->send(batch->conn, &message, 1, &answer) == SEND_DELIVERED ||
		message.state == MESSAGE_DELIVERED;

	message_free(&message);
	if (!is_accepted)
		error_set(error, "it takes no record at all: %s", answer.text);
	return is_accepted;
}

static void dead_letter(struct batch *batch, const struct message *message)
{
	const char *name = batch->conn->sink->name;
	char path[PATH_MAX];

	if (message->is_own) {
		log_line("%s: a notice of the shipper's was rejected (%s)", name, message->reason);
		return;
	}
	dead_letter_path(batch->state_folder, name, path);

	int err = dead_letter_write(path, message->line);

	if (err)
		log_line(
			"%s: record %s was rejected (%s), and stays only in the alert log: cannot write %s: %s",
			name, message->id, message->reason, path, strerror(-err));
	else
		log_line("%s: record %s was rejected (%s), and is set aside in %s", name,
			 message->id, message->reason, path);
	batch->rejected_in_a_row++;
	batch->notices->dead_letters++;
	if (!batch->unreported++)
		memcpy(batch->first_unreported, message->id, sizeof(message->id));
}

static bool may_be_sink_error(const struct batch *batch, const struct message *message)
{
	const struct sink_config *sink = batch->conn->sink;

	if (message->state != MESSAGE_REJECTED)
		return message->state == MESSAGE_AMBIGUOUS;
	return sink->type != SINK_WEBHOOK ||
	       !(sink->only_alerts || sink->body || sink->min_severity > SEVERITY_LOW) ||
	       batch->rejected_in_a_row >= REJECTIONS_TO_PROBE;
}

static bool is_to_blame(struct message *message, bool sink_is_healthy, struct error *error)
{
	message->failures = sink_is_healthy ? message->failures + 1 : 0;
	if (message->failures >= (message->state == MESSAGE_AMBIGUOUS ? FAILURES_TO_BLAME : 1))
		return true;
	if (sink_is_healthy)
		error_set(error, "%s", message->reason);
	return false;
}

/* Removes the sent messages that need no retry. Returns whether that was all of them. */
static bool remove_finished(struct batch *batch, size_t sent, struct error *error)
{
	bool is_healthy = false, was_probed = false;
	size_t kept = 0;

	for (size_t i = 0; i < sent; i++)
		is_healthy |= batch->messages[i].state == MESSAGE_DELIVERED;
	for (size_t i = 0; i < sent; i++) {
		struct message *message = &batch->messages[i];
		bool needs_probe = may_be_sink_error(batch, message);

		if (needs_probe && !is_healthy && !was_probed) {
			was_probed = true;
			is_healthy = accepts_heartbeat(batch, error);
		}
		if (message->state == MESSAGE_PENDING ||
		    (needs_probe && !is_to_blame(message, is_healthy, error))) {
			message->state = MESSAGE_PENDING;
			batch->messages[kept++] = *message;
			continue;
		}
		if (message->state == MESSAGE_DELIVERED || needs_probe)
			batch->rejected_in_a_row = 0;
		if (message->state != MESSAGE_DELIVERED)
			dead_letter(batch, message);
		message_free(message);
	}
	memmove(batch->messages + kept, batch->messages + sent,
		(batch->count - sent) * sizeof(*batch->messages));
	batch->count -= sent - kept;
	return !kept;
}

static size_t count_answered(const struct batch *batch)
{
	size_t count = 0;

	while (count < batch->count && batch->messages[count].state != MESSAGE_PENDING)
		count++;
	return count;
}

int batch_deliver(struct batch *batch, struct error *error)
{
	struct connection *conn = batch->conn;

	/* Bisection finds the record to blame, or the size that the sink accepts. */
	for (size_t max = batch->count; batch->count;) {
		size_t count = MIN(max, batch->count);
		enum send_result result =
			protocol_of(conn->sink)->send(conn, batch->messages, count, error);
		bool is_refused = result == SEND_TOO_LARGE || result == SEND_REJECTED ||
				  result == SEND_AMBIGUOUS;

		if (result == SEND_RETRY ||
		    (result == SEND_AMBIGUOUS && batch->ambiguous_attempts++ < PLAIN_RETRIES))
			return -EAGAIN;
		if (is_refused && count > 1) {
			max = count / 2;
			continue;
		}
		if (result == SEND_TOO_LARGE && message_halve(batch->messages, conn->sink))
			continue;
		if (is_refused) {
			message_reject(batch->messages,
				       result == SEND_AMBIGUOUS ? MESSAGE_AMBIGUOUS :
								  MESSAGE_REJECTED,
				       error->text);
			max = batch->count;
		}
		for (size_t i = 0; result == SEND_DELIVERED && i < count; i++)
			batch->messages[i].state = MESSAGE_DELIVERED;
		if (result == SEND_UP_TO_REJECTED)
			count = count_answered(batch) ?: count;
		if (!remove_finished(batch, count, error))
			return -EAGAIN;
	}
	batch->bytes = batch->ambiguous_attempts = 0;
	return 0;
}
