// SPDX-License-Identifier: GPL-2.0
/* A plain POST: one record as JSON, or with batch_records several as JSON lines. */
#include "ship/http.h"

static int frame_line(char **wire, const struct sink_config *sink __maybe_unused,
		      json_object *record __maybe_unused, const char *document)
{
	return asprintf(wire, "%s\n", document);
}

static enum verdict send_webhook(struct link *link, struct parcel *parcels, size_t count,
				 struct error *error)
{
	bool is_single = link->sink->batch_records == 1;
	char key[sizeof("Idempotency-Key: ") + TOKEN_MAX_BYTES];
	const struct request request = {
		.path = "",
		.content_type = is_single ? "application/json" : "application/x-ndjson",
		.token_scheme = "Bearer",
		.header = is_single ? key : NULL,
	};

	snprintf(key, sizeof(key), "Idempotency-Key: %s", parcels->id);

	int status = http_post_parcels(link, &request, parcels, count, error);

	if (http_is_success(status))
		return VERDICT_DELIVERED;
	if (status == HTTP_BAD_REQUEST || status == HTTP_UNPROCESSABLE)
		return VERDICT_REJECTED;
	/* A conflict may mean that an earlier attempt is still being worked on. */
	return status == HTTP_CONFLICT ? VERDICT_DOUBTED : http_verdict_on_failure(status);
}

const struct protocol webhook_protocol = { .frame = frame_line, .send = send_webhook };
