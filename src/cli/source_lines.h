/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the file and line of an alert's stack frames. */
#ifndef DMG_CLI_SOURCE_LINES_H
#define DMG_CLI_SOURCE_LINES_H

#include "base/json.h"

#define MAX_DEBUG_PATHS 16

/* Files and folders that are searched before the usual ones. */
struct debug_paths {
	const char *all[MAX_DEBUG_PATHS];
	size_t count;
};

/* Adds `source` and `without_source` to the notes that alert_print_story() takes. */
void source_lines_find(json_object *alert, const struct debug_paths *paths, json_object *notes);

#endif
