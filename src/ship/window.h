/* SPDX-License-Identifier: GPL-2.0 */
/* Stands in for the acknowledgement that syslog lacks. */
#ifndef DMG_SHIP_WINDOW_H
#define DMG_SHIP_WINDOW_H

#include "alert/log_reader.h"

/* A position in the log, with the number of bytes written to the sink up to it. */
struct checkpoint {
	struct log_position position;
	uint64_t bytes;
};

/*
 * A checkpoint is safe once TCP has acknowledged its bytes, and the connection has then stayed up
 * for length_ms.
 */
struct window {
	int64_t length_ms;
	struct checkpoint safe;
	struct checkpoint waiting;
	int64_t arrived_ms; /* when TCP was first seen to have delivered it, or -1 */
};

void window_reset(struct window *window, const struct checkpoint *safe);

/* Call it while the connection is up. Returns whether sent bytes became safe. */
bool window_advance(struct window *window, const struct checkpoint *latest, uint64_t in_transit,
		    int64_t now_ms);

/* Waits for the latest checkpoint instead of an earlier one, when no more will follow. */
void window_wait_for(struct window *window, const struct checkpoint *latest);

#endif
