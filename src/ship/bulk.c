// SPDX-License-Identifier: GPL-2.0
/* The bulk API of Elasticsearch and OpenSearch. Creating records by id makes retries harmless. */
#include <string.h>

#include "base/text.h"
#include "ship/encode.h"
#include "ship/http.h"

#define WANTED_FIELDS \
	"items.*.status,items.*.failure_store,items.*.error.type,items.*.error.reason,error.type,error.reason"

/* These have status 400 too, but are never about the record. */
#define INDEX_ERRORS "index_closed_exception invalid_index_name_exception validation_exception"

static int frame_create(char **wire, const struct sink_config *sink __maybe_unused,
			json_object *record, const char *document)
{
	return asprintf(wire, "{\"create\":{\"_id\":\"%s\"}}\n%s\n",
			json_text_at(record, "event.id"), document);
}

static void add_error(const struct connection *conn, json_object *holder, struct error *error)
{
	if (json_at(holder, "error.type"))
		error_set(error, "%s: %s: %s", error->text,
			  http_quotable(conn, json_text_at(holder, "error.type")),
			  http_quotable(conn, json_text_at(holder, "error.reason")));
}

/* The error is left to name a record that has to wait, if there is one. */
static void read_item(struct connection *conn, json_object *item, struct message *message,
		      struct error *error, bool *some_wait)
{
	int64_t status = json_number_at(item, "status");
	bool is_diverted = !strcmp(json_text_at(item, "failure_store"), "used");
	struct error reason;

	if (!is_diverted && (http_is_success(status) || status == HTTP_CONFLICT)) {
		message->state = MESSAGE_DELIVERED;
		return;
	}
	error_set(&reason, "status %d for the record%s", (int)status,
		  is_diverted ? ", which went to the failure store" : "");
	add_error(conn, item, &reason);
	if (is_diverted)
		message_reject(message, MESSAGE_DIVERTED, reason.text);
	else if (status == HTTP_BAD_REQUEST &&
		 !text_has_word(INDEX_ERRORS, " ", json_text_at(item, "error.type")))
		message_reject(message, MESSAGE_REJECTED, reason.text);
	else if (http_failure_result((int)status) == SEND_AMBIGUOUS)
		message_reject(message, MESSAGE_AMBIGUOUS, reason.text);
	if (!*some_wait)
		*error = reason;
	*some_wait |= message->state == MESSAGE_PENDING;
}

static json_object *item_at(json_object *items, size_t index)
{
	return json_at(json_object_array_get_idx(items, index), "create");
}

static enum send_result read_items(struct connection *conn, json_object *items,
				   struct message *messages, struct error *error)
{
	bool some_wait = false;

	/* Splitting the request sends the others again, which their ids make harmless. */
	for (size_t i = 0; i < json_length(items); i++) {
		if (json_number_at(item_at(items, i), "status") == HTTP_TOO_LARGE) {
			error_set(error, "status %d for the record", HTTP_TOO_LARGE);
			return SEND_TOO_LARGE;
		}
	}
	for (size_t i = 0; i < json_length(items); i++)
		read_item(conn, item_at(items, i), &messages[i], error, &some_wait);
	return SEND_PER_MESSAGE;
}

static enum send_result send_bulk(struct connection *conn, struct message *messages, size_t count,
				  struct error *error)
{
	char path[256];
	const struct request request = {
		.path = path,
		.content_type = "application/x-ndjson",
		.token_scheme = conn->sink->type == SINK_ELASTICSEARCH ? "ApiKey" : "Bearer",
	};

	snprintf(path, sizeof(path), "/%s/_bulk?filter_path=" WANTED_FIELDS, conn->sink->index);
	messages_set_ingested(messages, count);

	int status = http_post_messages(conn, &request, messages, count, error);
	auto_json json_object *response = status < 0 ? NULL : http_json(conn);
	json_object *items = json_at(response, "items");

	if (!http_is_success(status)) {
		add_error(conn, response, error);
		return http_failure_result(status);
	}
	if (json_length(items) != count) {
		error_set(error, "HTTP %d, but not an answer of the bulk API (check the URL)",
			  status);
		return count > 1 && conn->body_length == HTTP_MAX_BODY_BYTES ? SEND_TOO_LARGE :
									       SEND_RETRY;
	}
	return read_items(conn, items, messages, error);
}

const struct protocol bulk_protocol = { .frame = frame_create,
					.send = send_bulk,
					.sets_ingested = true };
