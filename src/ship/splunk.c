// SPDX-License-Identifier: GPL-2.0
/* Splunk's HTTP Event Collector, with indexer acknowledgment where the token has it. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#include "base/util.h"
#include "ship/http.h"
#include "ship/stop.h"

#define MAX_ACK_PAUSE_MS 5000
/* An indexer may lag by minutes, and sending again would only add to its queue. */
#define TIMEOUTS_FOR_AN_ACK 10

/* The codes that blame an event. The rest blame the token, the index or the server. */
enum {
	CODE_INVALID_DATA = 6,
	CODE_EVENT_MISSING = 12,
	CODE_EVENT_BLANK = 13,
	CODE_INDEXED_FIELDS = 15,
};

static int frame_event(char **wire, const struct sink_config *sink, json_object *record,
		       const char *document)
{
	const char *host = field_token(record, "host.name", HOST_MAX_BYTES);
	int64_t time = MAX(field_milliseconds(record), 0);
	char host_member[HOST_MAX_BYTES + 16] = "", index_member[128] = "";

	if (host)
		snprintf(host_member, sizeof(host_member), "\"host\":\"%s\",", host);
	if (sink->index)
		snprintf(index_member, sizeof(index_member), "\"index\":\"%s\",", sink->index);
	return asprintf(
		wire,
		"{\"time\":%" PRId64
		".%03d,%s%s\"source\":\"dmguard\",\"sourcetype\":\"dmguard:%s\",\"event\":%s}\n",
		time / 1000, (int)(time % 1000), host_member, index_member,
		format_names[sink->format], document);
}

/* A channel is a GUID that one client keeps. Each sink has a thread of its own. */
static const char *channel_header(void)
{
	static __thread char header[80];
	uint16_t words[8] = {};

	if (!header[0] && getrandom(words, sizeof(words), GRND_INSECURE) > 0)
		snprintf(header, sizeof(header),
			 "X-Splunk-Request-Channel: %04x%04x-%04x-4%03x-8%03x-%04x%04x%04x",
			 words[0], words[1], words[2], words[3] >> 4, words[4] >> 4, words[5],
			 words[6], words[7]);
	return header[0] ? header : NULL;
}

static struct request request_to(const char *path)
{
	return (struct request){ path, "application/json", "Splunk", channel_header() };
}

static enum send_result await_indexing(struct connection *conn, int64_t ack_id, struct error *error)
{
	const struct request request = request_to("/services/collector/ack");
	int seconds = TIMEOUTS_FOR_AN_ACK * conn->sink->timeout_seconds;
	int64_t deadline = monotonic_ms() + seconds * 1000L;
	char query[64], flag[32];

	snprintf(query, sizeof(query), "{\"acks\":[%" PRId64 "]}", ack_id);
	snprintf(flag, sizeof(flag), "acks.%" PRId64, ack_id);
	for (int pause = 100; monotonic_ms() < deadline && !stop_or_sleep(pause);
	     pause = MIN(2 * pause, MAX_ACK_PAUSE_MS)) {
		if (!http_is_success(http_post(conn, &request, query, strlen(query), error)))
			return SEND_RETRY;

		auto_json json_object *response = http_json(conn);

		if (json_flag_at(response, flag)) {
			error_set(error, "%s: indexed", error->text);
			return SEND_DELIVERED;
		}
	}
	error_set(error, "accepted, but not indexed within %d s", seconds);
	return SEND_RETRY;
}

/* The collector keeps the events before the bad one, which it counts from 0. */
static enum send_result take_rejection(struct connection *conn, json_object *response,
				       json_object *ack_id, struct message *messages, size_t count,
				       struct error *error)
{
	json_object *number = json_at(response, "invalid-event-number");
	size_t bad = json_object_get_int64(number);
	struct error reason = *error;

	if (!json_object_is_type(number, json_type_int) || bad >= count)
		return SEND_REJECTED;
	if (bad && ack_id &&
	    await_indexing(conn, json_object_get_int64(ack_id), error) != SEND_DELIVERED)
		return SEND_RETRY;
	for (size_t i = 0; i < bad; i++)
		messages[i].state = MESSAGE_DELIVERED;
	message_reject(&messages[bad], MESSAGE_REJECTED, reason.text);
	return SEND_UP_TO_REJECTED;
}

static enum send_result send_events(struct connection *conn, struct message *messages, size_t count,
				    struct error *error)
{
	const struct request request = request_to("/services/collector/event");
	int status = http_post_messages(conn, &request, messages, count, error);
	auto_json json_object *response = status < 0 ? NULL : http_json(conn);
	int64_t code = json_at(response, "code") ? json_number_at(response, "code") : -1;
	json_object *ack_id = json_at(response, "ackId") ?: json_at(response, "ackID");

	if (code >= 0)
		error_set(error, "%s: %s", error->text,
			  http_quotable(conn, json_text_at(response, "text")));
	if (status == HTTP_BAD_REQUEST &&
	    (code == CODE_INVALID_DATA || code == CODE_EVENT_MISSING || code == CODE_EVENT_BLANK ||
	     code == CODE_INDEXED_FIELDS))
		return take_rejection(conn, response, ack_id, messages, count, error);
	if (!http_is_success(status))
		return http_failure_result(status);
	if (ack_id)
		return await_indexing(conn, json_object_get_int64(ack_id), error);
	if (code >= 0)
		return SEND_DELIVERED;
	error_set(error, "HTTP %d, but not an answer of the Event Collector (check the URL)",
		  status);
	return SEND_RETRY;
}

const struct protocol splunk_protocol = { .frame = frame_event, .send = send_events };
