/* SPDX-License-Identifier: GPL-2.0 */
/* Every profile there is: built in, in the machine's folder, or named by the user. */
#ifndef DMG_PROFILE_LIBRARY_H
#define DMG_PROFILE_LIBRARY_H

#include "profile/profile.h"

#define PROFILE_FOLDER "/etc/dmguard/profiles"
#define MOST_PROFILES  128
#define BUILT_IN       "built-in"

struct library_entry {
	struct profile profile; /* of a malformed one, only the name is set: to its source */
	json_object *root;
	char *source;	    /* a path, or BUILT_IN */
	struct error error; /* empty unless it is malformed */
};

struct profile_library {
	struct library_entry *entries[MOST_PROFILES];
	size_t count;
	bool trusted_only; /* a file that others can write is malformed, not just warned of */
};

/* A profile replaces an earlier one of its name. A malformed one is kept, with its fault. */
int library_open(struct profile_library *library);
struct library_entry *library_add_file(struct profile_library *library, const char *path);
void library_close(struct profile_library *library);

#define auto_library __attribute__((cleanup(library_close)))

struct library_entry *library_find(const struct profile_library *library, const char *name);

/* Warns of each of a policy's names, each followed by a space, that no profile has. */
void library_warn_of_unknown(const struct profile_library *library, const char *names);

/* What can be said without a monitor. */
json_object *library_describe(const struct library_entry *entry);

#endif
