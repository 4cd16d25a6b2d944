/* SPDX-License-Identifier: GPL-2.0 */
/* A sink's dead-letter file: the records that it has rejected for good, one on each line. */
#ifndef DMG_SHIP_DEAD_LETTER_H
#define DMG_SHIP_DEAD_LETTER_H

#include <limits.h>

void dead_letter_path(const char *folder, const char *sink_name, char path[PATH_MAX]);

/* Rotates a full file first, with a warning if that drops older records. */
int dead_letter_write(const char *path, const char *line);

#endif
