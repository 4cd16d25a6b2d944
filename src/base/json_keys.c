// SPDX-License-Identifier: GPL-2.0
#include "base/json_keys.h"

#include <string.h>

#include "base/nearest.h"
#include "base/text.h"

static const char *const shape_names[] = {
	[SHAPE_TEXT] = "a string",
	[SHAPE_NAME] = "a name of 1 to 55 letters, digits, - and _",
	[SHAPE_FLAG] = "true or false",
	[SHAPE_NUMBER] = "a whole number",
	[SHAPE_EXPRESSION] = "an expression in a string",
	[SHAPE_OBJECT] = "an object",
	[SHAPE_LIST] = "a list",
	[SHAPE_TEXTS] = "a list of strings",
	[SHAPE_NAMES] = "a list of names",
};

static bool lists_only(json_object *list, bool names)
{
	for (size_t i = 0; i < json_length(list); i++) {
		const char *text = json_string_of(json_object_array_get_idx(list, i));

		if (!text || (names && !text_is_name(text)))
			return false;
	}
	return true;
}

static bool has_shape(json_object *value, enum json_shape shape)
{
	switch (shape) {
	case SHAPE_TEXT:
		return json_string_of(value);
	case SHAPE_NAME:
		return text_is_name(json_string_of(value));
	case SHAPE_FLAG:
		return json_object_is_type(value, json_type_boolean);
	case SHAPE_NUMBER:
		return json_object_is_type(value, json_type_int);
	case SHAPE_EXPRESSION:
		return json_string_of(value) || json_object_is_type(value, json_type_int);
	case SHAPE_OBJECT:
		return json_object_is_type(value, json_type_object);
	default:
		return json_object_is_type(value, json_type_array) &&
		       (shape == SHAPE_LIST || lists_only(value, shape == SHAPE_NAMES));
	}
}

static int refuse_key(const char *name, const struct json_key *keys, struct error *error)
{
	struct nearest nearest = { .word = name };

	for (; keys->name; keys++)
		nearest_offer(&nearest, keys->name);
	error_set(error, "unknown key \"%.60s\"", name);
	return nearest_suggest(&nearest, error);
}

int json_check_keys(json_object *object, const struct json_key *keys, const char *required,
		    struct error *error)
{
	if (!has_shape(object, SHAPE_OBJECT))
		return error_set(error, "not a JSON object");
	json_object_object_foreach(object, name, value) {
		const struct json_key *key = keys;

		while (key->name && strcmp(key->name, name) != 0)
			key++;
		if (!key->name)
			return refuse_key(name, keys, error);
		if (!has_shape(value, key->shape))
			return error_set(error, "\"%s\" must be %s", name, shape_names[key->shape]);
	}
	for (; keys->name; keys++)
		if (text_has_word(required, " ", keys->name) && !json_at(object, keys->name))
			return error_set(error, "\"%s\" is missing", keys->name);
	return 0;
}

int json_choice(json_object *object, const char *key, const char *const *names, int count,
		int otherwise, struct error *error)
{
	struct nearest nearest = { .word = json_text_at(object, key) };

	if (!json_at(object, key))
		return otherwise;
	for (int i = 0; i < count; i++)
		if (!strcasecmp(names[i], nearest.word))
			return i;
	error_set(error, "\"%s\" is not \"%.40s\" but one of:", key, nearest.word);
	for (int i = 0; i < count; i++) {
		error_set(error, "%s %s", error->text, names[i]);
		nearest_offer(&nearest, names[i]);
	}
	return nearest_suggest(&nearest, error);
}
