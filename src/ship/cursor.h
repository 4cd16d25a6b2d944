/* SPDX-License-Identifier: GPL-2.0 */
/* How far one sink has the log, kept in the state folder. */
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
 * Fails if another shipper has it or a newer one wrote it. One that is damaged is put aside, and
 * the sink starts over. It must be closed even after a failure.
 */
int cursor_open(struct cursor *cursor, const char *folder, const char *sink_name,
		struct error *error);
void cursor_close(struct cursor *cursor);

int cursor_save(struct cursor *cursor, const struct log_position *position);

#endif
