/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The one validator for the JSON that users write. A table lists an object's keys, each with its
 * type and range. The same table reads the values into a struct, and writes them back.
 */
#ifndef DMG_BASE_JSON_KEYS_H
#define DMG_BASE_JSON_KEYS_H

#include <stddef.h>

#include "base/error.h"
#include "base/json.h"
#include "base/util.h"

struct json_key;

struct key_type {
	/* The error continues a sentence that starts with the key: "must be ...". */
	int (*read)(const struct json_key *key, json_object *value, void *field,
		    struct error *error);
	/* The key is left out if this is NULL or returns NULL. */
	json_object *(*write)(const struct json_key *key, const void *field);
	bool is_list; /* read() gets each item, and write() returns the whole list */
};

/* A table ends with an empty key. */
struct json_key {
	const char *path; /* "limits.alert_burst", if "limits" is a key_section */
	const struct key_type *type;
	size_t offset, size; /* KEY_FIELD(); without it the value is only checked */
	int64_t min, max;    /* of a number or a list's length; a max of 0 is no limit */
	const char *const *choices;
	int (*check)(char *text, struct error *error); /* for key_text; may normalize it */
	bool required;
};

#define KEY_FIELD(type, member) .offset = offsetof(type, member), .size = sizeof((type){}.member)
#define KEY_CHOICES(names)	.max = ARRAY_SIZE(names), .choices = (names)

extern const struct key_type key_section; /* an object whose keys are in the same table */
extern const struct key_type key_object;  /* an object whose keys the caller checks */
extern const struct key_type key_list;	  /* a list whose items the caller checks */
extern const struct key_type key_comment; /* any string, which is ignored */
extern const struct key_type key_flag;
extern const struct key_type key_number; /* a whole one, into 32 or 64 bits */
extern const struct key_type key_choice; /* in any case, as an index; -1 is not written */
extern const struct key_type key_string; /* as a pointer into the JSON */
extern const struct key_type key_name;	 /* a key_string that passes text_is_name() */
extern const struct key_type key_text;	 /* printable UTF-8, copied into an array */
extern const struct key_type key_strings, key_names; /* lists, which take no field */

/*
 * An absent key leaves its field alone. A "version" above its max is reported before any other
 * error. A value of the wrong type is never quoted, since it may be a misplaced secret.
 */
int json_keys_read(const struct json_key *keys, json_object *object, void *record,
		   struct error *error);
json_object *json_keys_write(const struct json_key *keys, const void *record);

/* For a key that only some objects need. */
int json_key_require(json_object *object, const char *path, struct error *error);

/* For a key_type's read(): 'must be EXPECTED, not a list'. */
int json_wrong_type(json_object *value, const char *expected, struct error *error);

#endif
