// SPDX-License-Identifier: GPL-2.0
#include "ship/http.h"

#include <string.h>
#include <sys/param.h>

#include "base/util.h"
#include "ship/secret.h"
#include "ship/webhook_config.h"

#define MAX_RETRY_AFTER_SECONDS 300
#define MAX_REASON_BYTES	200
/* A run of this many bytes from a secret counts as the secret, however the rest is escaped. */
#define TELLING_BYTES 8

/* Bytes past the limit are dropped, so an oversized body fails to parse. */
static size_t collect(char *bytes, size_t size, size_t count, void *data)
{
	struct connection *conn = data;
	size_t kept = MIN(size * count, HTTP_MAX_BODY_BYTES - conn->body_length);

	memcpy(conn->body + conn->body_length, bytes, kept);
	conn->body_length += kept;
	return size * count;
}

static int open_http(struct connection *conn, struct error *error)
{
	const struct sink_config *sink = conn->sink;

	if (connection_open(conn, error))
		return -EIO;
	conn->body = malloc(HTTP_MAX_BODY_BYTES);
	if (!conn->body)
		return connection_failed(conn, CURLE_OUT_OF_MEMORY, error);
	if (sink->secret_file &&
	    secret_read(sink->secret_key, sink->secret_file, &conn->secret, error))
		return -EINVAL;
	if (sink->username) {
		curl_easy_setopt(conn->curl, CURLOPT_USERNAME, sink->username);
		curl_easy_setopt(conn->curl, CURLOPT_PASSWORD, conn->secret);
	}
	/* A load balancer's cookie routes an ack poll to the node that got the events. */
	if (sink->type == SINK_SPLUNK)
		curl_easy_setopt(conn->curl, CURLOPT_COOKIEFILE, "");
	curl_easy_setopt(conn->curl, CURLOPT_USERAGENT, "dmguard-ship/" DMG_VERSION);
	curl_easy_setopt(conn->curl, CURLOPT_WRITEFUNCTION, collect);
	curl_easy_setopt(conn->curl, CURLOPT_WRITEDATA, conn);
	return 0;
}

static void free_headers(struct curl_slist **headers)
{
	curl_slist_free_all(*headers);
}

static bool add_header(struct curl_slist **headers, const char *header)
{
	struct curl_slist *more = curl_slist_append(*headers, header);

	*headers = more ?: *headers;
	return more;
}

static bool add_headers(const struct connection *conn, const struct request *request,
			struct curl_slist **headers)
{
	char line[SECRET_MAX_BYTES + HEADER_MAX_BYTES];

	snprintf(line, sizeof(line), "Content-Type: %s", request->content_type);
	if (!add_header(headers, line) || !add_header(headers, "Expect:") ||
	    (request->header && !add_header(headers, request->header)))
		return false;
	if (conn->sink->headers) {
		json_object_object_foreach(conn->sink->headers, name, value) {
			snprintf(line, sizeof(line), "%s: %s", name, json_string_of(value));
			if (!add_header(headers, line))
				return false;
		}
	}
	if (!conn->secret || conn->sink->username || !request->token_scheme)
		return true;
	snprintf(line, sizeof(line), "Authorization: %s %s", request->token_scheme, conn->secret);
	return add_header(headers, line);
}

static const char *advice_on(long status)
{
	if (status >= 300 && status < 400)
		return " (a redirect, which is not followed: correct the URL)";
	if (status == 401 || status == 403)
		return " (check the credentials)";
	return status == 404 || status == 405 ? " (check the URL)" : "";
}

int http_open(struct connection *conn, struct error *error)
{
	if (conn->curl || !open_http(conn, error))
		return 0;
	connection_close(conn);
	return -EIO;
}

int http_post(struct connection *conn, const struct request *request, const char *body,
	      size_t length, struct error *error)
{
	__attribute__((cleanup(free_headers))) struct curl_slist *headers = NULL;
	auto_free char *url = NULL;
	curl_off_t retry_after = 0;
	long status = 0;

	conn->body_length = 0;
	if (http_open(conn, error))
		return -EIO;
	if (asprintf(&url, "%s%s", conn->sink->endpoint.url, request->path) < 0)
		url = NULL;
	if (!url || !body || !add_headers(conn, request, &headers))
		return connection_failed(conn, CURLE_OUT_OF_MEMORY, error);
	curl_easy_setopt(conn->curl, CURLOPT_URL, url);
	curl_easy_setopt(conn->curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(conn->curl, CURLOPT_POSTFIELDSIZE, (long)length);
	curl_easy_setopt(conn->curl, CURLOPT_POSTFIELDS, body);

	CURLcode code = curl_easy_perform(conn->curl);

	curl_easy_setopt(conn->curl, CURLOPT_HTTPHEADER, NULL);
	curl_easy_getinfo(conn->curl, CURLINFO_RESPONSE_CODE, &status);
	/* A server may hang up on a request that is too large, once it has said so. */
	if (code && status != HTTP_TOO_LARGE)
		return connection_failed(conn, code, error);
	curl_easy_getinfo(conn->curl, CURLINFO_RETRY_AFTER, &retry_after);
	conn->retry_after_seconds = (int)MIN(MAX(retry_after, 0), MAX_RETRY_AFTER_SECONDS);
	error_set(error, "HTTP %ld%s", status, advice_on(status));
	return (int)status;
}

int http_post_messages(struct connection *conn, const struct request *request,
		       const struct message *messages, size_t count, struct error *error)
{
	size_t length;
	auto_free char *body = messages_join(messages, count, &length);

	return http_post(conn, request, body, length, error);
}

json_object *http_json(const struct connection *conn)
{
	json_tokener *parser = conn->body_length ? json_tokener_new() : NULL;

	if (!parser)
		return NULL;

	json_object *response = json_tokener_parse_ex(parser, conn->body, (int)conn->body_length);

	json_tokener_free(parser);
	return response;
}

static bool has_part_of(const char *text, const char *secret)
{
	size_t length = strlen(secret), run = MIN(length, TELLING_BYTES);

	for (size_t at = 0; length > 1 && at + run <= length; at++)
		if (memmem(text, strlen(text), secret + at, run))
			return true;
	return false;
}

const char *http_quotable(const struct connection *conn, const char *text)
{
	/* A webhook's token is often in its URL, and an error page often names the path. */
	const char *path = strchrnul(strstr(conn->sink->endpoint.url, "//") + 2, '/');
	bool repeats =
		(conn->sink->type == SINK_WEBHOOK && has_part_of(text, path)) ||
		(conn->secret && (has_part_of(text, conn->secret) || strstr(text, "Basic ")));

	return repeats ? "(withheld, for it repeats the secret)" : text;
}

void http_add_reason(const struct connection *conn, struct error *error)
{
	auto_free char *body = strndup(conn->body, conn->body_length);

	if (body && *body && strcmp(body, "{}") != 0)
		error_set(error, "%s: %.*s", error->text, MAX_REASON_BYTES,
			  http_quotable(conn, body));
}
