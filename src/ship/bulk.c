// SPDX-License-Identifier: GPL-2.0
/* The bulk API of Elasticsearch and OpenSearch. A record is created under its id, so only once. */
#include <string.h>

#include "base/text.h"
#include "ship/http.h"

#define WANTED_FIELDS \
	"items.*.status,items.*.error.type,items.*.error.reason,error.type,error.reason"

/* These have status 400 too, but are never about the record. */
#define INDEX_ERRORS "index_closed_exception invalid_index_name_exception validation_exception"

static int frame_create(char **wire, const struct sink_config *sink __maybe_unused,
			json_object *record, const char *document)
{
	return asprintf(wire, "{\"create\":{\"_id\":\"%s\"}}\n%s\n",
			json_text_at(record, "event.id"), document);
}

static void add_error(const struct link *link, json_object *holder, struct error *error)
{
	if (json_at(holder, "error.type"))
		error_set(error, "%s: %s: %s", error->text,
			  http_quotable(link, json_text_at(holder, "error.type")),
			  http_quotable(link, json_text_at(holder, "error.reason")));
}

static void judge_item(struct link *link, json_object *item, struct parcel *parcel,
		       struct error *error)
{
	int64_t status = json_number_at(item, "status");
	const char *type = json_text_at(item, "error.type");

	if (http_is_success(status) || status == HTTP_CONFLICT) {
		parcel->fate = FATE_DELIVERED;
		return;
	}
	error_set(error, "status %d for the record", (int)status);
	add_error(link, item, error);
	if (status == HTTP_BAD_REQUEST && !text_has_word(INDEX_ERRORS, " ", type))
		parcel_reject(parcel, FATE_REJECTED, error->text);
	else if (status == HTTP_SERVER_ERROR)
		parcel_reject(parcel, FATE_DOUBTED, error->text);
}

static enum verdict send_bulk(struct link *link, struct parcel *parcels, size_t count,
			      struct error *error)
{
	char path[256];
	const struct request request = {
		.path = path,
		.content_type = "application/x-ndjson",
		.token_scheme = link->sink->type == SINK_ELASTICSEARCH ? "ApiKey" : "Bearer",
	};

	snprintf(path, sizeof(path), "/%s/_bulk?filter_path=" WANTED_FIELDS, link->sink->index);

	int status = http_post_parcels(link, &request, parcels, count, error);
	auto_json json_object *answer = status < 0 ? NULL : http_json(link);
	json_object *items = json_at(answer, "items");

	if (!http_is_success(status)) {
		add_error(link, answer, error);
		return http_verdict_on_failure(status);
	}
	if (json_length(items) != count) {
		error_set(error, "HTTP %d, but not an answer of the bulk API (check the URL)",
			  status);
		return count > 1 && link->body_length == HTTP_MOST_BODY_BYTES ? VERDICT_TOO_LARGE :
										VERDICT_RETRY;
	}
	for (size_t i = 0; i < count; i++)
		judge_item(link, json_at(json_object_array_get_idx(items, i), "create"),
			   &parcels[i], error);
	return VERDICT_BY_PARCEL;
}

const struct protocol bulk_protocol = { .frame = frame_create, .send = send_bulk };
