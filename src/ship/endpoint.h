/* SPDX-License-Identifier: GPL-2.0 */
/* Where a sink is. No message repeats more of a URL than its scheme, host and port. */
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

/* The URL that it leaves is one for libcurl, and for all but a webhook has no path of the API. */
int endpoint_parse(const char *url, enum sink_type type, struct endpoint *endpoint,
		   struct error *error);
void endpoint_free(struct endpoint *endpoint);

#endif
