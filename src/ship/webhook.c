// SPDX-License-Identifier: GPL-2.0
/* A plain POST: one record as JSON, or with batch_records several as JSON lines. */
#include "ship/http.h"

static int frame_line(char **wire, const struct sink_config *sink __maybe_unused,
		      json_object *record __maybe_unused, const char *document)
{
	return asprintf(wire, "%s\n", document);
}

static enum send_result send_webhook(struct connection *conn, struct message *messages,
				     size_t count, struct error *error)
{
	bool is_single = conn->sink->batch_records == 1;
	char key[sizeof("Idempotency-Key: \"\"") + TOKEN_MAX_BYTES];
	const struct request request = {
		.path = "",
		.content_type = is_single ? "application/json" : "application/x-ndjson",
		.token_scheme = "Bearer",
		.header = is_single ? key : NULL,
	};

	snprintf(key, sizeof(key), "Idempotency-Key: \"%s\"", messages->id);

	int status = http_post_messages(conn, &request, messages, count, error);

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
