// SPDX-License-Identifier: GPL-2.0
#include "ship/http.h"

#include <string.h>
#include <sys/param.h>

#include "base/util.h"
#include "ship/secret.h"

#define MOST_RETRY_AFTER_SECONDS 300

/* What goes beyond the limit is dropped, so that the body then fails to parse. */
static size_t collect(char *bytes, size_t size, size_t count, void *data)
{
	struct link *link = data;
	size_t kept = MIN(size * count, HTTP_MOST_BODY_BYTES - link->body_length);

	memcpy(link->body + link->body_length, bytes, kept);
	link->body_length += kept;
	return size * count;
}

static int open_http(struct link *link, struct error *error)
{
	const struct sink_config *sink = link->sink;

	if (link_open(link, error))
		return -EIO;
	link->body = malloc(HTTP_MOST_BODY_BYTES);
	if (!link->body)
		return link_failed(link, CURLE_OUT_OF_MEMORY, error);
	if (sink->secret_file &&
	    secret_read(sink->secret_key, sink->secret_file, &link->secret, error))
		return -EINVAL;
	if (sink->username) {
		curl_easy_setopt(link->curl, CURLOPT_USERNAME, sink->username);
		curl_easy_setopt(link->curl, CURLOPT_PASSWORD, link->secret);
	}
	/* A load balancer's cookie takes a question about a request to the node that got it. */
	if (sink->type == SINK_SPLUNK)
		curl_easy_setopt(link->curl, CURLOPT_COOKIEFILE, "");
	curl_easy_setopt(link->curl, CURLOPT_USERAGENT, "dmguard-ship/" DMG_VERSION);
	curl_easy_setopt(link->curl, CURLOPT_WRITEFUNCTION, collect);
	curl_easy_setopt(link->curl, CURLOPT_WRITEDATA, link);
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

static bool add_headers(const struct link *link, const struct request *request,
			struct curl_slist **headers)
{
	char line[SECRET_MAX_BYTES + 64];

	snprintf(line, sizeof(line), "Content-Type: %s", request->content_type);
	if (!add_header(headers, line) || !add_header(headers, "Expect:") ||
	    (request->header && !add_header(headers, request->header)))
		return false;
	if (!link->secret || link->sink->username)
		return true;
	snprintf(line, sizeof(line), "Authorization: %s %s", request->token_scheme, link->secret);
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

int http_post(struct link *link, const struct request *request, const char *body, size_t length,
	      struct error *error)
{
	__attribute__((cleanup(free_headers))) struct curl_slist *headers = NULL;
	auto_free char *url = NULL;
	curl_off_t retry_after = 0;
	long status = 0;

	link->body_length = 0;
	if (!link->curl && open_http(link, error)) {
		link_close(link);
		return -EIO;
	}
	if (asprintf(&url, "%s%s", link->sink->endpoint.url, request->path) < 0)
		url = NULL;
	if (!url || !body || !add_headers(link, request, &headers))
		return link_failed(link, CURLE_OUT_OF_MEMORY, error);
	curl_easy_setopt(link->curl, CURLOPT_URL, url);
	curl_easy_setopt(link->curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(link->curl, CURLOPT_POSTFIELDSIZE, (long)length);
	curl_easy_setopt(link->curl, CURLOPT_POSTFIELDS, body);

	CURLcode code = curl_easy_perform(link->curl);

	curl_easy_setopt(link->curl, CURLOPT_HTTPHEADER, NULL);
	curl_easy_getinfo(link->curl, CURLINFO_RESPONSE_CODE, &status);
	/* A server may hang up on a request that is too large, once it has said so. */
	if (code && status != HTTP_TOO_LARGE)
		return link_failed(link, code, error);
	curl_easy_getinfo(link->curl, CURLINFO_RETRY_AFTER, &retry_after);
	link->retry_after_seconds = (int)MIN(MAX(retry_after, 0), MOST_RETRY_AFTER_SECONDS);
	error_set(error, "HTTP %ld%s", status, advice_on(status));
	return (int)status;
}

int http_post_parcels(struct link *link, const struct request *request,
		      const struct parcel *parcels, size_t count, struct error *error)
{
	size_t length;
	auto_free char *body = parcels_join(parcels, count, &length);

	return http_post(link, request, body, length, error);
}

json_object *http_json(const struct link *link)
{
	json_tokener *parser = link->body_length ? json_tokener_new() : NULL;

	if (!parser)
		return NULL;

	json_object *answer = json_tokener_parse_ex(parser, link->body, (int)link->body_length);

	json_tokener_free(parser);
	return answer;
}

const char *http_quotable(const struct link *link, const char *text)
{
	bool repeats = link->secret && (strstr(text, link->secret) || strstr(text, "Basic "));

	return repeats ? "(withheld, for it repeats the secret)" : text;
}
