/* SPDX-License-Identifier: GPL-2.0 */
/* Reads an object of the policy into a struct, and writes it back, by one table of its keys. */
#ifndef DMG_POLICY_KEYS_H
#define DMG_POLICY_KEYS_H

#include <stddef.h>

#include "base/util.h"
#include "policy.h"

struct policy_key;

struct key_type {
	int (*read)(const struct policy_key *key, json_object *value, void *field,
		    struct error *error);
	/* NULL, as a member or as its result, leaves the key out. */
	json_object *(*write)(const struct policy_key *key, const void *field);
};

struct policy_key {
	const char *path;
	const struct key_type *type;
	size_t offset;
	uint64_t least;
	uint64_t most; /* of a number, of the choices, or of a text's bytes */
	const char *const *choices;
	/* May respell the text. Its error is a predicate: "must be ...". */
	int (*check)(char *text, struct error *error);
};

#define UNUSED		    __attribute__((unused))
#define CHOICES(names)	    .most = ARRAY_SIZE(names), .choices = (names)
#define TEXT(size, checker) .most = (size) - 1, .check = (checker)

extern const struct key_type key_section;
extern const struct key_type key_note; /* a string that means nothing */
extern const struct key_type key_flag;
extern const struct key_type key_number;
extern const struct key_type key_choice; /* an int, which POLICY_ANY leaves out */
extern const struct key_type key_severity;
extern const struct key_type key_text;
extern const struct key_type key_text_or_number;
extern const struct key_type key_names;

/* A table ends with an empty key. */
int policy_keys_read(const struct policy_key *keys, json_object *object, void *record,
		     struct error *error);
json_object *policy_keys_write(const struct policy_key *keys, const void *record);

/* A list of names is one text, in which each is followed by a space. */
int policy_names_add(const struct policy_key *key, char names[POLICY_NAMES_TEXT], const char *name,
		     struct error *error);
void policy_names_append(json_object *list, const char *prefix, const char *names);

#endif
