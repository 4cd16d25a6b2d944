// SPDX-License-Identifier: GPL-2.0
#include "ship/connection.h"

#include <string.h>

#include "base/util.h"
#include "ship/secret.h"
#include "ship/stop.h"

void connection_init(struct connection *conn, const struct sink_config *sink)
{
	*conn = (struct connection){ .sink = sink, .socket = -1 };
}

int connection_failed(struct connection *conn, CURLcode code, struct error *error)
{
	error_set(error, "%s", conn->curl_error[0] ? conn->curl_error : curl_easy_strerror(code));
	conn->curl_error[0] = '\0';
	return -EIO;
}

static int abort_on_stop(void *data __maybe_unused, curl_off_t to_get __maybe_unused,
			 curl_off_t got __maybe_unused, curl_off_t to_send __maybe_unused,
			 curl_off_t sent __maybe_unused)
{
	return stop_is_requested();
}

static int set_file(struct connection *conn, CURLoption option, const char *key, const char *name,
		    struct error *error)
{
	char path[PATH_MAX];

	if (!name)
		return 0;
	if (secret_path(key, name, path, error))
		return -EINVAL;

	CURLcode code = curl_easy_setopt(conn->curl, option, path);

	return code ? connection_failed(conn, code, error) : 0;
}

static int set_tls(struct connection *conn, struct error *error)
{
	const struct sink_config *sink = conn->sink;

	curl_easy_setopt(conn->curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	curl_easy_setopt(conn->curl, CURLOPT_SSL_VERIFYPEER, sink->verify_certificate ? 1L : 0L);
	curl_easy_setopt(conn->curl, CURLOPT_SSL_VERIFYHOST, sink->verify_certificate ? 2L : 0L);
	/* An encrypted key fails, where OpenSSL would ask at the terminal. */
	curl_easy_setopt(conn->curl, CURLOPT_KEYPASSWD, "");
	/* A private CA replaces the public ones. */
	if (sink->ca_file)
		curl_easy_setopt(conn->curl, CURLOPT_CAPATH, NULL);
	if (set_file(conn, CURLOPT_CAINFO, "ca_file", sink->ca_file, error) ||
	    set_file(conn, CURLOPT_SSLCERT, "certificate_file", sink->certificate_file, error))
		return -EINVAL;
	return set_file(conn, CURLOPT_SSLKEY, "key_file", sink->key_file, error);
}

int connection_open(struct connection *conn, struct error *error)
{
	conn->curl = curl_easy_init();
	if (!conn->curl)
		return connection_failed(conn, CURLE_FAILED_INIT, error);
	curl_easy_setopt(conn->curl, CURLOPT_ERRORBUFFER, conn->curl_error);
	curl_easy_setopt(conn->curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(conn->curl, CURLOPT_TIMEOUT, (long)conn->sink->timeout_seconds);
	curl_easy_setopt(conn->curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(conn->curl, CURLOPT_XFERINFOFUNCTION, abort_on_stop);
	curl_easy_setopt(conn->curl, CURLOPT_NOPROGRESS, 0L);

	int err = conn->sink->endpoint.has_tls ? set_tls(conn, error) : 0;

	if (err)
		connection_close(conn);
	return err;
}

void connection_close(struct connection *conn)
{
	/* libcurl owns the socket of a stream. */
	if (conn->curl)
		curl_easy_cleanup(conn->curl);
	else
		close_descriptor(&conn->socket);
	free(conn->secret);
	free(conn->body);
	conn->curl = conn->secret = conn->body = NULL;
	conn->socket = -1;
}
