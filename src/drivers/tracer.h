/* SPDX-License-Identifier: GPL-2.0 */
/* Streams the decoded events of profiles to `dmguard profile trace`, as lines of JSON. */
#ifndef DMG_DRIVERS_TRACER_H
#define DMG_DRIVERS_TRACER_H

#include <poll.h>

#include "drivers/drivers.h"

#define TRACE_CLIENTS  8
#define TRACER_SOURCES (TRACE_CLIENTS + 1)

struct trace_client {
	int socket;
	uint64_t dropped; /* events lost since the last line that was sent to it */
};

struct tracer {
	const struct drivers *drivers;
	struct ring_buffer *ring;
	struct trace_client clients[TRACE_CLIENTS];
	size_t count;
	unsigned int events_left;
};

void tracer_accept(struct tracer *tracer, int server);

/* Call the first before poll(), to fill in the descriptors, and the second after it. */
void tracer_prepare(struct tracer *tracer, struct pollfd sources[TRACER_SOURCES]);
void tracer_serve(struct tracer *tracer, const struct pollfd sources[TRACER_SOURCES]);

void tracer_close(struct tracer *tracer);

/* Call it before the monitor is replaced. The clients stay connected. */
void tracer_drop_ring(struct tracer *tracer);

#endif
