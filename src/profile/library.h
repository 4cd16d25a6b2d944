/* SPDX-License-Identifier: GPL-2.0 */
/* All known profiles: built in, in PROFILE_FOLDER, or named by the user. */
#ifndef DMG_PROFILE_LIBRARY_H
#define DMG_PROFILE_LIBRARY_H

#include "profile/profile.h"

#define PROFILE_FOLDER "/etc/dmguard/profiles"
#define MAX_PROFILES   128
#define BUILT_IN       "built-in"

struct library_entry {
	struct profile profile; /* if malformed, only the name is set, to the source */
	json_object *root;
	char *source;	    /* a path, or BUILT_IN */
	struct error error; /* empty unless it is malformed */
};

struct profile_library {
	struct library_entry *entries[MAX_PROFILES];
	size_t count;
	bool trusted_only; /* a file that others can write is malformed, not just warned of */
};

/* A profile replaces an earlier one of the same name. A malformed one is kept, with its error. */
int library_open(struct profile_library *library, struct error *error);
int library_add_file(struct profile_library *library, const char *path,
		     struct library_entry **added, struct error *error);
void library_close(struct profile_library *library);

/* For a caller that goes on without the file. */
void library_add_file_or_warn(struct profile_library *library, const char *path);

#define auto_library __attribute__((cleanup(library_close)))

struct library_entry *library_find(const struct profile_library *library, const char *name);

/* Warns of each name that no profile has. Each name is followed by a space, as in a policy. */
void library_warn_of_unknown(const struct profile_library *library, const char *names);

/* The part of a profile's status that needs no running monitor. */
json_object *library_describe(const struct library_entry *entry);

#endif
