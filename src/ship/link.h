/* SPDX-License-Identifier: GPL-2.0 */
/* The connection to one sink, through libcurl. */
#ifndef DMG_SHIP_LINK_H
#define DMG_SHIP_LINK_H

#include <curl/curl.h>

#include "base/util.h"
#include "ship/config.h"

struct link {
	const struct sink_config *sink;
	CURL *curl;
	char curl_error[CURL_ERROR_SIZE];

	/* Syslog. The counts go on across connections. */
	int socket;
	unsigned int connections;
	uint64_t bytes_written;

	/* HTTP */
	char *secret;
	char *body;
	size_t body_length;
	int retry_after_seconds;
};

void link_init(struct link *link, const struct sink_config *sink);

/* Makes the handle, with the sink's TLS settings. A request to stop cuts its transfers short. */
int link_open(struct link *link, struct error *error);

/* The next opening reads the secrets and certificates anew. */
void link_close(struct link *link);

/* Describes libcurl's failure in the error, and returns -EIO. */
int link_failed(struct link *link, CURLcode code, struct error *error);

#endif
