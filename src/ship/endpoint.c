// SPDX-License-Identifier: GPL-2.0
#include "ship/endpoint.h"

#include <curl/curl.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

static void free_url(CURLU **url)
{
	curl_url_cleanup(*url);
}

static char *part_of(CURLU *url, CURLUPart which, const char *otherwise)
{
	char *part = NULL;

	curl_url_get(url, which, &part, CURLU_DEFAULT_PORT);

	char *copy = part || otherwise ? strdup(part ?: otherwise) : NULL;

	curl_free(part);
	return copy;
}

static void cut_api_path(char *url)
{
	char *api = strstr(url, "/services/collector") ?: strstr(url, "/_bulk");
	size_t length = api ? (size_t)(api - url) : strlen(url);

	while (url[length - 1] == '/')
		length--;
	url[length] = '\0';
}

int endpoint_parse(const char *url, enum sink_type type, struct endpoint *endpoint,
		   struct error *error)
{
	__attribute__((cleanup(free_url))) CURLU *parts = curl_url();
	const char *schemes = type == SINK_SYSLOG ? "tls, tcp, udp" : "https, http";

	if (curl_url_set(parts, CURLUPART_URL, url, CURLU_NON_SUPPORT_SCHEME))
		return error_set(error, "the URL must be like %s",
				 type == SINK_SYSLOG ? "tls://HOST:PORT" : "https://HOST:PORT");

	auto_free char *scheme = part_of(parts, CURLUPART_SCHEME, "");
	auto_free char *user = part_of(parts, CURLUPART_USER, NULL);
	auto_free char *path = part_of(parts, CURLUPART_PATH, "/");
	auto_free char *query = part_of(parts, CURLUPART_QUERY, NULL);

	if (!scheme || !path)
		return error_set(error, "out of memory");
	if (!text_has_word(schemes, ", ", scheme))
		return error_set(error, "the URL's scheme must be one of: %s", schemes);
	if (user)
		return error_set(error,
				 "the URL holds a login: use \"username\" and \"password_file\"");
	if (query && type != SINK_WEBHOOK)
		return error_set(error, "only the URL of a webhook takes a query");
	if (type == SINK_SYSLOG && strcmp(path, "/") != 0)
		return error_set(error, "a syslog URL takes no path");

	endpoint->has_tls = text_has_word("tls https", " ", scheme);
	endpoint->is_udp = !strcmp(scheme, "udp");
	endpoint->host = part_of(parts, CURLUPART_HOST, "");
	endpoint->port = part_of(parts, CURLUPART_PORT, endpoint->has_tls ? "6514" : "514");
	if (!endpoint->host || !endpoint->port ||
	    asprintf(&endpoint->shown, "%s://%s:%s", scheme, endpoint->host, endpoint->port) < 0)
		return error_set(error, "out of memory");

	/* For syslog libcurl only connects, and the scheme tells it whether to start TLS. */
	curl_url_set(parts, CURLUPART_SCHEME, endpoint->has_tls ? "https" : "http", 0);
	if (type == SINK_SYSLOG && curl_url_set(parts, CURLUPART_PORT, endpoint->port, 0))
		return error_set(error, "the URL's port must be from 1 to 65535");
	curl_url_set(parts, CURLUPART_FRAGMENT, NULL, 0);
	endpoint->url = part_of(parts, CURLUPART_URL, NULL);
	if (!endpoint->url)
		return error_set(error, "out of memory");
	if (type != SINK_WEBHOOK)
		cut_api_path(endpoint->url);
	return 0;
}

void endpoint_free(struct endpoint *endpoint)
{
	free(endpoint->url);
	free(endpoint->host);
	free(endpoint->port);
	free(endpoint->shown);
}
