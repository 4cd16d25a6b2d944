/* SPDX-License-Identifier: GPL-2.0 */
/* A sink's address. No error shows more of a URL than its scheme, host and port. */
#ifndef DMG_SHIP_ENDPOINT_H
#define DMG_SHIP_ENDPOINT_H

#include <stdbool.h>

#include "base/error.h"
#include "ship/sink_type.h"

struct endpoint {
	char *url; /* may hold a secret, and is never shown */
	char *host;
	char *port;
	char *shown; /* scheme, host and port */
	bool has_tls;
	bool is_udp;
};

/* Rewrites the URL for libcurl. Except for a webhook, the API's path is cut off. */
int endpoint_parse(const char *url, enum sink_type type, struct endpoint *endpoint,
		   struct error *error);
void endpoint_free(struct endpoint *endpoint);

#endif
