// SPDX-License-Identifier: GPL-2.0
/* A plain POST: one record as JSON, or with batch_records several as JSON lines. */
#include <string.h>

#include "base/names.h"
#include "base/util.h"
#include "ship/http.h"
#include "ship/template.h"

static const char *pagerduty_severity(json_object *record)
{
	int64_t severity = json_number_at(record, "event.severity");

	if (severity >= SEVERITY_HIGH)
		return "critical";
	return severity >= SEVERITY_MEDIUM ? "warning" : "info";
}

static int frame_line(char **wire, const struct sink_config *sink, json_object *record,
		      const char *document)
{
	auto_json json_object *body = sink->body ? template_fill(sink->body, record) : NULL;

	if (body && sink->form == FORM_PAGERDUTY)
		json_set_text(body, "payload.severity", pagerduty_severity(record));
	/* A heartbeat also tests a sink that has failed, and must open no incident. */
	if (body && sink->form == FORM_PAGERDUTY &&
	    strstr(json_text_at(record, "dmguard.kind"), "heartbeat"))
		json_set_text(body, "event_action", "resolve");
	if (sink->body)
		document = body ? json_object_to_json_string_ext(body, JSON_ONE_LINE) : NULL;
	return document ? asprintf(wire, "%s\n", document) : -1;
}

/* The key is added at each attempt, since it is read again after a failure. */
static int post_with_routing_key(struct connection *conn, const struct request *request,
				 const struct message *message, struct error *error)
{
	auto_json json_object *body = json_tokener_parse(message->wire);

	if (!body)
		return connection_failed(conn, CURLE_OUT_OF_MEMORY, error);
	if (http_open(conn, error))
		return -EIO;
	json_set_text(body, "routing_key", conn->secret);

	const char *text = json_object_to_json_string_ext(body, JSON_ONE_LINE);

	return http_post(conn, request, text, text ? strlen(text) : 0, error);
}

static enum send_result send_webhook(struct connection *conn, struct message *messages,
				     size_t count, struct error *error)
{
	bool is_single = conn->sink->batch_records == 1;
	bool has_routing_key = conn->sink->form == FORM_PAGERDUTY;
	char key[sizeof("Idempotency-Key: \"\"") + TOKEN_MAX_BYTES];
	const struct request request = {
		.path = "",
		.content_type = is_single ? "application/json" : "application/x-ndjson",
		.token_scheme = has_routing_key ? NULL : "Bearer",
		.header = is_single ? key : NULL,
	};

	snprintf(key, sizeof(key), "Idempotency-Key: \"%s\"", messages->id);

	int status = has_routing_key ? post_with_routing_key(conn, &request, messages, error) :
				       http_post_messages(conn, &request, messages, count, error);

	if (http_is_success(status))
		return SEND_DELIVERED;
	if (status > 0)
		http_add_reason(conn, error);
	if (status == HTTP_BAD_REQUEST || status == HTTP_UNPROCESSABLE)
		return SEND_REJECTED;
	/* A conflict may mean that an earlier attempt is still being worked on. */
	return status == HTTP_CONFLICT ? SEND_AMBIGUOUS : http_failure_result(status);
}

const struct protocol webhook_protocol = { .frame = frame_line, .send = send_webhook };
