/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the file and line of an alert's stack frames. */
#ifndef DMG_INSPECT_SOURCE_LINES_H
#define DMG_INSPECT_SOURCE_LINES_H

#include "base/json.h"
#include "base/options.h"

#define MAX_DEBUG_PATHS 16

/* Files and folders that are searched before the usual ones. */
struct debug_paths {
	const char *all[MAX_DEBUG_PATHS];
	size_t count;
};

int debug_paths_add(const struct option_spec *option, const char *path, struct error *error);

#define OPTION_DEBUG_INFO(paths)                                                   \
	{ "debug-info", "PATH", .parse = debug_paths_add, .destination = &(paths), \
	  .help = "A vmlinux, module or folder with debug info, besides\n"         \
		  "/usr/lib/debug and /lib/modules. Only the same build is used." }

/* Serves any number of alerts. The caller sets the first two members, and zeroes the rest. */
struct source_lines {
	struct debug_paths paths;
	bool explains_only_guilty; /* of the modules without lines */
	json_object *builds;	   /* by module and build id: the `frames` so far, or the `error` */
};

/* Adds `source`, `location` and `without_source` to the notes that alert_print_story() takes. */
void source_lines_find(struct source_lines *source_lines, json_object *alert, json_object *notes);
void source_lines_close(struct source_lines *source_lines);

#endif
