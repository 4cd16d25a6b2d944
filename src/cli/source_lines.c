// SPDX-License-Identifier: GPL-2.0
#include "cli/source_lines.h"

#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "base/json_list.h"
#include "base/util.h"
#include "cli/debug_file.h"
#include "events.h"

#define MOST_FRAMES (DMG_FREE_FRAMES + 2 * DMG_MAP_FRAMES)

#ifdef __aarch64__
#define OWN_TRIPLET "aarch64-linux-gnu"
#else
#define OWN_TRIPLET "x86_64-linux-gnu"
#endif

struct lookup {
	const char *text;
	struct frame frame;
	bool is_tried;
	struct code_place place; /* has a section while it waits for addr2line */
	char offset[sizeof("0x") + 16];
};

struct lookups {
	struct lookup all[MOST_FRAMES];
	size_t count;
};

static void gather(json_object *alert, struct lookups *lookups)
{
	for (size_t stack = 0; stack < STACK_COUNT; stack++) {
		json_object *frames = json_at(alert, stack_paths[stack]);

		for (size_t i = 0; i < json_length(frames) && lookups->count < MOST_FRAMES; i++) {
			struct lookup *lookup = &lookups->all[lookups->count];

			lookup->text = json_text_in(frames, i);
			lookups->count += frame_parse(lookup->text, &lookup->frame);
		}
	}
}

/* Returns the pipe from the program's output, or NULL. */
static FILE *start(char **arguments, pid_t *child)
{
	posix_spawn_file_actions_t actions;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return NULL;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	/* Its complaints quote the file, and would reach the terminal as they are. */
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);

	int err = posix_spawnp(child, arguments[0], &actions, NULL, arguments, environ);

	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (!err)
		return fdopen(ends[0], "r");
	close(ends[0]);
	return NULL;
}

static bool read_line(FILE *stream, char line[PATH_MAX])
{
	if (!fgets(line, PATH_MAX, stream))
		return false;
	line[strcspn(line, "\n")] = '\0';
	return true;
}

/* The location is FILE:LINE and perhaps a remark. An unknown line is ? or 0. */
static void add_place(json_object *places, const char *function, char *location)
{
	char *colon = strrchr(location, ':');
	unsigned long line = colon ? strtoul(colon + 1, NULL, 10) : 0;

	if (!line || location[0] == '?')
		return;

	json_object *place = json_object_new_object();

	*colon = '\0';
	json_set_text(place, "function", function);
	json_set_text(place, "file", location);
	json_set_number(place, "line", line);
	json_object_array_add(places, place);
}

/* Each answer is the address, then a function and a location per level of inlining. */
static void read_answers(FILE *answers, struct lookup **asked, json_object *source)
{
	char function[PATH_MAX];
	char location[PATH_MAX];
	json_object *places = NULL;

	while (read_line(answers, function)) {
		if (!strncmp(function, "0x", 2) && *asked) {
			places = json_object_new_array();
			json_object_object_add(source, (*asked++)->text, places);
		} else if (places && read_line(answers, location)) {
			add_place(places, function, location);
		}
	}
}

/* Each section of a module starts at 0, so each takes a run of its own. */
static int resolve_section(struct debug_file *file, const char *section, struct lookups *lookups,
			   json_object *source, struct error *error)
{
	const char *triplet = debug_file_triplet(file) ?: "unknown";
	struct lookup *asked[MOST_FRAMES + 1] = {};
	char program[64] = "addr2line";
	char *arguments[MOST_FRAMES + 7] = { program,	 "-afi", "-e",
					     file->path, "-j",	 (char *)section };
	pid_t child;
	int status = -1;

	/* That of another architecture would read a module without its relocations. */
	if (strcmp(triplet, OWN_TRIPLET) != 0)
		snprintf(program, sizeof(program), "%s-addr2line", triplet);
	for (size_t i = 0, count = 0; i < lookups->count; i++) {
		struct lookup *lookup = &lookups->all[i];

		if (lookup->place.section != section)
			continue;
		lookup->place.section = NULL;
		snprintf(lookup->offset, sizeof(lookup->offset), "0x%" PRIx64,
			 lookup->place.offset);
		arguments[6 + count] = lookup->offset;
		asked[count++] = lookup;
	}

	FILE *answers = start(arguments, &child);

	if (!answers)
		return error_set(error, "cannot run %s; install binutils", program);
	read_answers(answers, asked, source);
	fclose(answers);
	waitpid(child, &status, 0);
	return status ? error_set(error, "%s cannot read %s", program, file->path) : 0;
}

static int resolve_module(json_object *alert, char *const *roots, const char *module,
			  struct lookups *lookups, json_object *source, struct error *error)
{
	__attribute__((cleanup(debug_file_close))) struct debug_file file = { .descriptor = -1 };
	struct build_id id = build_id_in_alert(alert, module);
	int err = id.text[0] ? debug_file_find(&file, roots, module, &id, error) :
			       error_set(error, "the alert does not name its build");

	for (size_t i = 0; i < lookups->count; i++) {
		struct lookup *lookup = &lookups->all[i];

		lookup->place = (struct code_place){};
		if (strcmp(lookup->frame.module, module) != 0)
			continue;
		lookup->is_tried = true;
		if (!err)
			debug_file_locate(&file, &lookup->frame, &lookup->place);
	}
	for (size_t i = 0; !err && i < lookups->count; i++)
		if (lookups->all[i].place.section)
			err = resolve_section(&file, lookups->all[i].place.section, lookups, source,
					      error);
	return err;
}

void source_lines_find(json_object *alert, const struct debug_paths *paths, json_object *notes)
{
	const char *release = json_text_at(alert, "host.os.kernel");
	json_object *source = json_set(notes, "source", json_object_new_object());
	char *roots[MOST_DEBUG_PATHS + 4] = {};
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
	gather(alert, &lookups);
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
