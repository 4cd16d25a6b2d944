/* SPDX-License-Identifier: GPL-2.0 */
/* Requests to the sinks that speak HTTP. No redirect is followed. */
#ifndef DMG_SHIP_HTTP_H
#define DMG_SHIP_HTTP_H

#include "ship/protocol.h"

/* A parsed response can take 300 times its size in memory. */
#define HTTP_MAX_BODY_BYTES (128 << 10)

#define HTTP_BAD_REQUEST   400
#define HTTP_FORBIDDEN	   403
#define HTTP_CONFLICT	   409
#define HTTP_TOO_LARGE	   413
#define HTTP_UNPROCESSABLE 422
#define HTTP_SERVER_ERROR  500

struct request {
	const char *path; /* after the sink's URL */
	const char *content_type;
	const char *token_scheme; /* NULL if the token goes into the body */
	const char *header;	  /* an extra one, or NULL */
};

/* Reads the secret, if that has not been done. A post does it too. */
int http_open(struct connection *conn, struct error *error);

/* Each returns the HTTP status, or a negative errno if there was no response. */
int http_post(struct connection *conn, const struct request *request, const char *body,
	      size_t length, struct error *error);
int http_post_messages(struct connection *conn, const struct request *request,
		       const struct message *messages, size_t count, struct error *error);

/* The body of the last response as a new object, or NULL. */
json_object *http_json(const struct connection *conn);

/* Returns text from a response, or a placeholder if it echoes the secret. */
const char *http_quotable(const struct connection *conn, const char *text);

/* Adds the start of the last response's body to the error, unless that echoes a secret. */
void http_add_reason(const struct connection *conn, struct error *error);

static inline bool http_is_success(int64_t status)
{
	return status >= 200 && status < 300;
}

/* A firewall or a handler may return 403 or 500 because of one record's content. */
static inline enum send_result http_failure_result(int status)
{
	if (status == HTTP_TOO_LARGE)
		return SEND_TOO_LARGE;
	return status == HTTP_FORBIDDEN || status == HTTP_SERVER_ERROR ? SEND_AMBIGUOUS :
									 SEND_RETRY;
}

#endif
