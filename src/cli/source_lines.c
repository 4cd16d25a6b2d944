// SPDX-License-Identifier: GPL-2.0
#include "cli/source_lines.h"

#include <limits.h>
#include <string.h>

#include "base/json_list.h"
#include "base/util.h"
#include "cli/debug_file.h"
#include "cli/frame_lines.h"
#include "events.h"

#define MAX_FRAMES (DMG_FREE_FRAMES + 2 * DMG_MAP_FRAMES)

struct lookup {
	const char *text;
	struct frame frame;
	bool is_tried;
};

struct lookups {
	struct lookup all[MAX_FRAMES];
	size_t count;
};

static void parse_frames(json_object *alert, struct lookups *lookups)
{
	for (size_t stack = 0; stack < STACK_COUNT; stack++) {
		json_object *frames = json_at(alert, stack_paths[stack]);

		for (size_t i = 0; i < json_length(frames) && lookups->count < MAX_FRAMES; i++) {
			struct lookup *lookup = &lookups->all[lookups->count];

			lookup->text = json_text_in(frames, i);
			lookups->count += frame_parse(lookup->text, &lookup->frame);
		}
	}
}

static int resolve_module(json_object *alert, const char *const *roots, const char *module,
			  struct lookups *lookups, json_object *source, struct error *error)
{
	auto_debug_file struct debug_file file = {};
	struct build_id id = build_id_in_alert(alert, module);
	int err = id.text[0] ? debug_file_open(&file, roots, module, &id, error) :
			       error_set(error, "the alert does not name its build");

	for (size_t i = 0; i < lookups->count; i++) {
		struct lookup *lookup = &lookups->all[i];

		if (strcmp(lookup->frame.module, module) != 0)
			continue;
		lookup->is_tried = true;

		json_object *lines = err ? NULL : frame_lines(file.module, &lookup->frame);

		if (lines)
			json_object_object_add(source, lookup->text, lines);
	}
	return err;
}

void source_lines_find(json_object *alert, const struct debug_paths *paths, json_object *notes)
{
	const char *release = json_text_at(alert, "host.os.kernel");
	json_object *source = json_set(notes, "source", json_object_new_object());
	const char *roots[MAX_DEBUG_PATHS + 4] = {};
	char installed[PATH_MAX];
	char built[PATH_MAX];
	struct lookups lookups = {};

	memcpy(roots, paths->all, paths->count * sizeof(*roots));
	roots[paths->count] = "/usr/lib/debug";
	if (*release && *release != '.' && !strchr(release, '/')) {
		snprintf(installed, sizeof(installed), "/lib/modules/%s", release);
		snprintf(built, sizeof(built), "/lib/modules/%s/build/vmlinux", release);
		roots[paths->count + 1] = installed;
		roots[paths->count + 2] = built;
	}
	parse_frames(alert, &lookups);
	for (size_t i = 0; source && i < lookups.count; i++) {
		const char *module = lookups.all[i].frame.module;
		struct error error;

		if (lookups.all[i].is_tried ||
		    !resolve_module(alert, roots, module, &lookups, source, &error))
			continue;
		error_set(&error, "No source lines for %s: %s.", module, error.text);
		json_append(notes, "without_source", json_text(error.text));
	}
}
