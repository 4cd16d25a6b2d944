// SPDX-License-Identifier: GPL-2.0
#include "inspect/source_lines.h"

#include <limits.h>
#include <string.h>

#include "base/json_list.h"
#include "base/util.h"
#include "inspect/debug_file.h"
#include "inspect/frame_lines.h"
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

int debug_paths_add(const struct option_spec *option, const char *path, struct error *error)
{
	struct debug_paths *paths = option->destination;

	if (paths->count == MAX_DEBUG_PATHS)
		return error_set(error, "--debug-info can be given %d times", MAX_DEBUG_PATHS);
	if (access(path, R_OK))
		return error_set(error, "cannot read %s: %s", path, strerror(errno));
	paths->all[paths->count++] = path;
	return 0;
}

static json_object *build_of(struct source_lines *source_lines, const char *module,
			     const struct build_id *id)
{
	char key[sizeof(struct frame) + sizeof(id->text)];

	snprintf(key, sizeof(key), "%s=%s", module, id->text);
	source_lines->builds = source_lines->builds ?: json_object_new_object();
	if (!json_at(source_lines->builds, key))
		json_set(json_set(source_lines->builds, key, json_object_new_object()), "frames",
			 json_object_new_object());
	return json_at(source_lines->builds, key);
}

/* Returns why the module has no lines, or "". A search and a vmlinux are slow, so results are kept.
 */
static const char *resolve_module(struct source_lines *source_lines, json_object *alert,
				  const char *const *roots, const char *module,
				  struct lookups *lookups, json_object *source)
{
	auto_debug_file struct debug_file file = {};
	struct build_id id = build_id_in_alert(alert, module);
	json_object *build = build_of(source_lines, module, &id);
	json_object *frames = json_at(build, "frames");
	struct error error = { "the alert does not name its build" };

	for (size_t i = 0; frames && i < lookups->count; i++) {
		struct lookup *lookup = &lookups->all[i];
		json_object *lines = NULL;

		if (strcmp(lookup->frame.module, module) != 0)
			continue;
		lookup->is_tried = true;
		if (!json_at(build, "error") &&
		    !json_object_object_get_ex(frames, lookup->text, &lines)) {
			if (!file.module &&
			    (!id.text[0] || debug_file_open(&file, roots, module, &id, &error)))
				json_set_text(build, "error", error.text);
			else
				json_object_object_add(
					frames, lookup->text,
					lines = frame_lines(file.module, &lookup->frame));
		}
		if (lines)
			json_object_object_add(source, lookup->text, json_object_get(lines));
	}
	return json_text_at(build, "error");
}

/* Of the functions that are inlined there, the innermost that is not from another file. */
static json_object *place_in_own_file(json_object *places)
{
	json_object *outermost = json_object_array_get_idx(places, json_length(places) - 1);

	return json_item_with(places, "file", json_text_at(outermost, "file"));
}

static void locate_guilty(json_object *alert, json_object *notes)
{
	static const char *const stacks[] = { "dmguard.free_stack", "dmguard.map_stack" };
	const char *guilty = json_text_at(alert, "dmguard.guilty.function");

	/* In a map-after-free, the free was legitimate. */
	for (size_t stack = json_at(alert, "dmguard.mapper") != NULL; stack < ARRAY_SIZE(stacks);
	     stack++) {
		json_object *frames = json_at(alert, stacks[stack]);

		for (size_t i = 0; i < json_length(frames); i++) {
			json_object *places = json_object_object_get(json_at(notes, "source"),
								     json_text_in(frames, i));

			if (!frame_is_of(json_text_in(frames, i), guilty))
				continue;
			if (json_length(places))
				json_set(notes, "location",
					 json_object_get(place_in_own_file(places)));
			return;
		}
	}
}

void source_lines_find(struct source_lines *source_lines, json_object *alert, json_object *notes)
{
	const struct debug_paths *paths = &source_lines->paths;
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
		const char *why = lookups.all[i].is_tried ?
					  "" :
					  resolve_module(source_lines, alert, roots, module,
							 &lookups, source);
		struct error note;

		if (!*why || (source_lines->explains_only_guilty &&
			      strcmp(module, json_text_at(alert, "dmguard.guilty.module")) != 0))
			continue;
		error_set(&note, "No source lines for %s: %s.", module, why);
		json_append(notes, "without_source", json_text(note.text));
	}
	locate_guilty(alert, notes);
}

void source_lines_close(struct source_lines *source_lines)
{
	json_object_put(source_lines->builds);
}
