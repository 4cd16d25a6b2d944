/* SPDX-License-Identifier: GPL-2.0 */
/* Requests to the sinks that speak HTTP. No redirect is followed. */
#ifndef DMG_SHIP_HTTP_H
#define DMG_SHIP_HTTP_H

#include "ship/protocol.h"

/* Parsed, an answer can take 300 times its size. */
#define HTTP_MOST_BODY_BYTES (128 << 10)

#define HTTP_BAD_REQUEST   400
#define HTTP_FORBIDDEN	   403
#define HTTP_CONFLICT	   409
#define HTTP_TOO_LARGE	   413
#define HTTP_UNPROCESSABLE 422
#define HTTP_SERVER_ERROR  500

struct request {
	const char *path; /* after the sink's URL */
	const char *content_type;
	const char *token_scheme;
	const char *header; /* one more, or NULL */
};

/* Each returns the status, or a negative errno if there was none. */
int http_post(struct link *link, const struct request *request, const char *body, size_t length,
	      struct error *error);
int http_post_parcels(struct link *link, const struct request *request,
		      const struct parcel *parcels, size_t count, struct error *error);

/* The body of the last answer as a new object, or NULL. */
json_object *http_json(const struct link *link);

/* A text of the sink's, unless it repeats the secret. */
const char *http_quotable(const struct link *link, const char *text);

static inline bool http_is_success(int64_t status)
{
	return status >= 200 && status < 300;
}

/* A firewall or a handler may fail in this way on the text of one record. */
static inline enum verdict http_verdict_on_failure(int status)
{
	if (status == HTTP_TOO_LARGE)
		return VERDICT_TOO_LARGE;
	return status == HTTP_FORBIDDEN || status == HTTP_SERVER_ERROR ? VERDICT_DOUBTED :
									 VERDICT_RETRY;
}

#endif
