/* SPDX-License-Identifier: GPL-2.0 */
/* Checks the keys of an object that a user wrote, and the types of their values. */
#ifndef DMG_BASE_JSON_KEYS_H
#define DMG_BASE_JSON_KEYS_H

#include "base/json_file.h"

enum json_shape {
	SHAPE_TEXT,
	SHAPE_NAME,
	SHAPE_FLAG,
	SHAPE_NUMBER,
	SHAPE_EXPRESSION, /* a text or a number */
	SHAPE_OBJECT,
	SHAPE_LIST,
	SHAPE_TEXTS,
	SHAPE_NAMES,
};

struct json_key {
	const char *name;
	enum json_shape shape;
};

/* The table ends with an empty key. The required keys are divided by spaces. */
int json_check_keys(json_object *object, const struct json_key *keys, const char *required,
		    struct error *error);

/* The place of the key's text, in any case, among the names; the default; or a negative errno. */
int json_choice(json_object *object, const char *key, const char *const *names, int count,
		int otherwise, struct error *error);

#endif
