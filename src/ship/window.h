/* SPDX-License-Identifier: GPL-2.0 */
/* Stands in for the acknowledgement that syslog lacks. */
#ifndef DMG_SHIP_WINDOW_H
#define DMG_SHIP_WINDOW_H

#include "alert/log_reader.h"

/* A place in the log, with the number of bytes that had been written to the sink by then. */
struct mark {
	struct log_position position;
	uint64_t bytes;
};

/* A mark is safe once the receiver's TCP has had its bytes for a while, and the link has held. */
struct window {
	int64_t length_ms;
	struct mark safe;
	struct mark waiting;
	int64_t arrived_ms; /* when the waiting mark was first seen to have arrived, or -1 */
};

void window_reset(struct window *window, const struct mark *safe);

/* Called while the link holds, with the latest mark. Returns whether sent bytes became safe. */
bool window_advance(struct window *window, const struct mark *latest, uint64_t in_transit,
		    int64_t now_ms);

/* Waits for the latest mark instead of an earlier one, when no more will follow. */
void window_aim(struct window *window, const struct mark *latest);

#endif
