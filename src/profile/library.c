// SPDX-License-Identifier: GPL-2.0
#include "profile/library.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "base/json_file.h"
#include "base/log.h"
#include "base/nearest.h"
#include "base/util.h"

static const char *const built_in_texts[] = {
#include "built_in_profiles.inc"
	NULL,
};

static void free_entry(struct library_entry *entry)
{
	json_object_put(entry->root);
	free(entry->source);
	free(entry);
}

static size_t index_of(const struct profile_library *library, const char *name)
{
	size_t index = 0;

	while (index < library->count && strcmp(library->entries[index]->profile.name, name) != 0)
		index++;
	return index;
}

/* A pipe could keep the daemon waiting with its hooks attached. */
static int load(const struct profile_library *library, struct library_entry *entry)
{
	struct error untrusted;
	struct stat status;

	if (!stat(entry->source, &status) && !S_ISREG(status.st_mode))
		return error_set(&entry->error, "not a regular file");
	if (library->trusted_only)
		return json_file_load_trusted(entry->source, &entry->root, &entry->error);

	int err = json_file_load(entry->source, &entry->root, &untrusted, &entry->error);

	if (*untrusted.text)
		log_line("warning: dmguardd would refuse %s: %s", entry->source, untrusted.text);
	return err;
}

/* A malformed profile is added too, so this fails only for lack of room. */
static int add(struct profile_library *library, const char *source, const char *text,
	       struct library_entry **added, struct error *error)
{
	struct library_entry *entry = calloc(1, sizeof(*entry));

	if (entry)
		entry->source = strdup(source);
	if (!entry || !entry->source) {
		free(entry);
		return error_set(error, "%.400s is left out: out of memory", source);
	}

	int err = text ? json_file_parse(text, strlen(text), &entry->root, &entry->error) :
			 load(library, entry);

	if (err || profile_read(entry->root, &entry->profile, &entry->error))
		entry->profile = (struct profile){ .name = entry->source };

	size_t index = index_of(library, entry->profile.name);

	if (index == MAX_PROFILES) {
		free_entry(entry);
		return error_set(error, "%.400s is left out: there are %d profiles already", source,
				 MAX_PROFILES);
	}
	if (index < library->count)
		free_entry(library->entries[index]);
	else
		library->count++;
	*added = library->entries[index] = entry;
	return 0;
}

int library_add_file(struct profile_library *library, const char *path,
		     struct library_entry **added, struct error *error)
{
	return add(library, path, NULL, added, error);
}

void library_add_file_or_warn(struct profile_library *library, const char *path)
{
	struct library_entry *entry;
	struct error error;

	if (library_add_file(library, path, &entry, &error))
		log_line("%s", error.text);
}

int library_open(struct profile_library *library, struct error *error)
{
	struct library_entry *entry;
	glob_t files = {};

	for (const char *const *text = built_in_texts; *text; text++)
		if (add(library, BUILT_IN, *text, &entry, error))
			return -ENOMEM;
	if (glob(PROFILE_FOLDER "/*.json", GLOB_ERR, NULL, &files) == GLOB_ABORTED &&
	    errno != ENOENT)
		log_line("cannot list " PROFILE_FOLDER ": %s", strerror(errno));
	for (size_t i = 0; i < files.gl_pathc; i++)
		library_add_file_or_warn(library, files.gl_pathv[i]);
	globfree(&files);
	return 0;
}

void library_close(struct profile_library *library)
{
	while (library->count)
		free_entry(library->entries[--library->count]);
}

struct library_entry *library_find(const struct profile_library *library, const char *name)
{
	size_t index = index_of(library, name);

	return index < library->count ? library->entries[index] : NULL;
}

void library_warn_of_unknown(const struct profile_library *library, const char *names)
{
	auto_free char *copy = strdup(names);

	for (char *rest = copy, *name; (name = strsep(&rest, " ")) && *name;) {
		struct nearest nearest = { .word = name };
		struct error warning;

		if (library_find(library, name))
			continue;
		for (size_t i = 0; i < library->count; i++)
			if (library->entries[i]->profile.root)
				nearest_offer(&nearest, library->entries[i]->profile.name);
		error_set(&warning, "the policy names a profile %s, but there is none", name);
		nearest_suggest(&nearest, &warning);
		log_line("warning: %s", warning.text);
	}
}

json_object *library_describe(const struct library_entry *entry)
{
	const struct profile *profile = &entry->profile;
	json_object *description = json_object_new_object();

	json_set_text(description, "name", profile->name);
	json_set_text(description, "source", entry->source);
	if (!profile->root) {
		json_set_text(description, "reason", entry->error.text);
		return description;
	}
	json_set_text(description, "description", json_text_at(profile->root, "description"));
	json_set_text(description, "module", profile->module ?: "kernel");
	json_set_text(description, "proof", profile_proof_names[profile->proof]);
	json_set(description, "drivers", json_object_new_array());
	for (size_t i = 0; profile_driver(profile, i); i++)
		json_append(description, "drivers", json_text(profile_driver(profile, i)));
	json_set(description, "not_covered", json_object_new_array());
	json_append_texts(description, "not_covered", json_at(profile->root, "not_covered"));
	return description;
}
