// SPDX-License-Identifier: GPL-2.0
#include "ship/link.h"

#include <string.h>

#include "base/util.h"
#include "ship/secret.h"
#include "ship/stop.h"

void link_init(struct link *link, const struct sink_config *sink)
{
	*link = (struct link){ .sink = sink, .socket = -1 };
}

int link_failed(struct link *link, CURLcode code, struct error *error)
{
	error_set(error, "%s", link->curl_error[0] ? link->curl_error : curl_easy_strerror(code));
	link->curl_error[0] = '\0';
	return -EIO;
}

static int abort_on_stop(void *data __maybe_unused, curl_off_t to_get __maybe_unused,
			 curl_off_t got __maybe_unused, curl_off_t to_send __maybe_unused,
			 curl_off_t sent __maybe_unused)
{
	return stop_is_requested();
}

static int set_file(struct link *link, CURLoption option, const char *key, const char *name,
		    struct error *error)
{
	char path[PATH_MAX];

	if (!name)
		return 0;
	if (secret_path(key, name, path, error))
		return -EINVAL;

	CURLcode code = curl_easy_setopt(link->curl, option, path);

	return code ? link_failed(link, code, error) : 0;
}

static int set_tls(struct link *link, struct error *error)
{
	const struct sink_config *sink = link->sink;

	curl_easy_setopt(link->curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	curl_easy_setopt(link->curl, CURLOPT_SSL_VERIFYPEER, sink->verify_certificate ? 1L : 0L);
	curl_easy_setopt(link->curl, CURLOPT_SSL_VERIFYHOST, sink->verify_certificate ? 2L : 0L);
	/* An encrypted key fails, where OpenSSL would ask at the terminal. */
	curl_easy_setopt(link->curl, CURLOPT_KEYPASSWD, "");
	/* A private CA replaces the public ones. */
	if (sink->ca_file)
		curl_easy_setopt(link->curl, CURLOPT_CAPATH, NULL);
	if (set_file(link, CURLOPT_CAINFO, "ca_file", sink->ca_file, error) ||
	    set_file(link, CURLOPT_SSLCERT, "certificate_file", sink->certificate_file, error))
		return -EINVAL;
	return set_file(link, CURLOPT_SSLKEY, "key_file", sink->key_file, error);
}

int link_open(struct link *link, struct error *error)
{
	link->curl = curl_easy_init();
	if (!link->curl)
		return link_failed(link, CURLE_FAILED_INIT, error);
	curl_easy_setopt(link->curl, CURLOPT_ERRORBUFFER, link->curl_error);
	curl_easy_setopt(link->curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(link->curl, CURLOPT_TIMEOUT, (long)link->sink->timeout_seconds);
	curl_easy_setopt(link->curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(link->curl, CURLOPT_XFERINFOFUNCTION, abort_on_stop);
	curl_easy_setopt(link->curl, CURLOPT_NOPROGRESS, 0L);

	int err = link->sink->endpoint.has_tls ? set_tls(link, error) : 0;

	if (err)
		link_close(link);
	return err;
}

void link_close(struct link *link)
{
	/* libcurl owns the socket of a stream. */
	if (link->curl)
		curl_easy_cleanup(link->curl);
	else
		close_descriptor(&link->socket);
	free(link->secret);
	free(link->body);
	link->curl = link->secret = link->body = NULL;
	link->socket = -1;
}
