/* SPDX-License-Identifier: GPL-2.0 */
/* The connection to one sink, through libcurl. */
#ifndef DMG_SHIP_CONNECTION_H
#define DMG_SHIP_CONNECTION_H

#include <curl/curl.h>

#include "base/util.h"
#include "ship/config.h"

struct connection {
	const struct sink_config *sink;
	CURL *curl;
	char curl_error[CURL_ERROR_SIZE];

	/* Syslog. The counters carry on across reconnects. */
	int socket;
	unsigned int connections;
	uint64_t bytes_written;

	/* HTTP */
	char *secret;
	char *body;
	size_t body_length;
	int retry_after_seconds;
};

void connection_init(struct connection *conn, const struct sink_config *sink);

/* Creates the libcurl handle, with the sink's TLS settings. A stop request aborts its transfers. */
int connection_open(struct connection *conn, struct error *error);

/* The next open reads the secrets and certificates again. */
void connection_close(struct connection *conn);

/* Describes libcurl's failure in the error, and returns -EIO. */
int connection_failed(struct connection *conn, CURLcode code, struct error *error);

#endif
