/* SPDX-License-Identifier: GPL-2.0 */
/* How much of the log one sink has received, saved in the state folder. */
#ifndef DMG_SHIP_CURSOR_H
#define DMG_SHIP_CURSOR_H

#include <limits.h>

#include "alert/log_reader.h"

struct cursor {
	char path[PATH_MAX];
	int folder;
	int lock;
	struct log_position saved;
};

/*
 * Fails if another shipper has locked the cursor or a newer one wrote it. A damaged one is renamed,
 * and the sink starts over. Close it even after a failure.
 */
int cursor_open(struct cursor *cursor, const char *folder, const char *sink_name,
		struct error *error);
void cursor_close(struct cursor *cursor);

int cursor_save(struct cursor *cursor, const struct log_position *position);

#endif
