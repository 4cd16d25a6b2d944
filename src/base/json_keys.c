// SPDX-License-Identifier: GPL-2.0
#include "base/json_keys.h"

#include <inttypes.h>
#include <string.h>

#include "base/nearest.h"
#include "base/text.h"

int json_wrong_type(json_object *value, const char *expected, struct error *error)
{
	static const char *const names[] = {
		[json_type_null] = "null",
		[json_type_boolean] = "a boolean",
		[json_type_double] = "a decimal number",
		[json_type_int] = "a number",
		[json_type_object] = "an object",
		[json_type_array] = "a list",
		[json_type_string] = "a string",
	};
	bool has_nul = json_object_is_type(value, json_type_string) && !json_string_of(value);

	return error_set(error, "must be %s, not %s%s", expected,
			 names[json_object_get_type(value)], has_nul ? " with a NUL" : "");
}

static int check_type(json_object *value, enum json_type type, const char *expected,
		      struct error *error)
{
	return json_object_is_type(value, type) ? 0 : json_wrong_type(value, expected, error);
}

static int append_value(json_object *value, struct error *error)
{
	return error_set(error, "%s, not %.60s", error->text,
			 json_object_to_json_string_ext(value, JSON_ONE_LINE));
}

static int store(const struct json_key *key, void *field, int64_t number)
{
	if (key->size == sizeof(int64_t))
		*(int64_t *)field = number;
	else if (key->size == sizeof(int))
		*(int *)field = (int)number;
	else if (key->size == sizeof(bool))
		*(bool *)field = number;
	return 0;
}

static int read_object(const struct json_key *key __maybe_unused, json_object *value,
		       void *field __maybe_unused, struct error *error)
{
	return check_type(value, json_type_object, "an object", error);
}

static int read_comment(const struct json_key *key __maybe_unused, json_object *value,
			void *field __maybe_unused, struct error *error)
{
	return check_type(value, json_type_string, "a string", error);
}

static int read_flag(const struct json_key *key, json_object *value, void *field,
		     struct error *error)
{
	return check_type(value, json_type_boolean, "true or false", error) ?:
		       store(key, field, json_object_get_boolean(value));
}

static json_object *write_flag(const struct json_key *key __maybe_unused, const void *field)
{
	return json_object_new_boolean(*(const bool *)field);
}

/* 1e6 and 50.0 are whole numbers too, as in JSON Schema. */
static bool is_whole(json_object *value)
{
	if (!json_object_is_type(value, json_type_double))
		return json_object_is_type(value, json_type_int);

	double number = json_object_get_double(value);

	return number > -0x1p63 && number < 0x1p63 && number == (double)(int64_t)number;
}

static int read_number(const struct json_key *key, json_object *value, void *field,
		       struct error *error)
{
	if (is_whole(value)) {
		int64_t number = json_object_get_int64(value);

		if (!key->max || (number >= key->min && number <= key->max))
			return store(key, field, number);
	}
	if (!key->max)
		error_set(error, "a whole number");
	else if (key->min == key->max)
		error_set(error, "the number %" PRId64, key->min);
	else
		error_set(error, "a whole number from %" PRId64 " to %" PRId64, key->min, key->max);
	if (!is_whole(value) && !json_object_is_type(value, json_type_double))
		return json_wrong_type(value, error->text, error);
	error_set(error, "must be %s", error->text);
	return append_value(value, error);
}

static json_object *write_number(const struct json_key *key, const void *field)
{
	return json_object_new_int64(key->size == sizeof(int) ? *(const int *)field :
								*(const int64_t *)field);
}

static int read_choice(const struct json_key *key, json_object *value, void *field,
		       struct error *error)
{
	struct nearest nearest = { .word = json_string_of(value) ?: "" };
	struct error choices = {};

	for (int i = 0; i < key->max; i++)
		if (!strcasecmp(nearest.word, key->choices[i]))
			return store(key, field, i);
	for (int i = 0; i < key->max; i++) {
		const char *separator = i + 1 == key->max ? " or " : ", ";

		error_set(&choices, "%s%s\"%s\"", choices.text, i ? separator : "",
			  key->choices[i]);
		nearest_offer(&nearest, key->choices[i]);
	}
	if (!json_string_of(value))
		return json_wrong_type(value, choices.text, error);
	error_set(error, "must be %s", choices.text);
	append_value(value, error);
	return nearest_suggest(&nearest, error);
}

static json_object *write_choice(const struct json_key *key, const void *field)
{
	int choice = *(const int *)field;

	return choice < 0 ? NULL : json_text(key->choices[choice]);
}

static int read_string(const struct json_key *key, json_object *value, void *field,
		       struct error *error)
{
	if (!json_string_of(value))
		return json_wrong_type(value, "a string", error);
	if (key->size)
		*(const char **)field = json_string_of(value);
	return 0;
}

static int read_name(const struct json_key *key, json_object *value, void *field,
		     struct error *error)
{
	return read_string(key, value, field, error) ?:
						       text_check_name(json_string_of(value), error);
}

static int read_text(const struct json_key *key, json_object *value, void *field,
		     struct error *error)
{
	const char *text = json_string_of(value);

	if (!text)
		return json_wrong_type(value, "a string", error);
	if (strlen(text) >= key->size)
		return error_set(error, "is longer than %zu bytes", key->size - 1);

	auto_free char *printable = text_for_terminal(text);

	snprintf(field, key->size, "%s", text);
	if (!printable || strcmp(printable, text) != 0)
		error_set(error, "must be UTF-8 text without control characters");
	else if (!key->check(field, error))
		return 0;
	return append_value(value, error);
}

static json_object *write_text(const struct json_key *key __maybe_unused, const void *field)
{
	return *(const char *)field ? json_text(field) : NULL;
}

const struct key_type key_section = { .read = read_object };
const struct key_type key_object = { .read = read_object };
const struct key_type key_list = { .is_list = true };
const struct key_type key_comment = { .read = read_comment };
const struct key_type key_flag = { .read = read_flag, .write = write_flag };
const struct key_type key_number = { .read = read_number, .write = write_number };
const struct key_type key_choice = { .read = read_choice, .write = write_choice };
const struct key_type key_string = { .read = read_string };
const struct key_type key_name = { .read = read_name };
const struct key_type key_text = { .read = read_text, .write = write_text };
const struct key_type key_strings = { .read = read_string, .is_list = true };
const struct key_type key_names = { .read = read_name, .is_list = true };

static int check_list(const struct json_key *key, json_object *list, struct error *error)
{
	int64_t length = (int64_t)json_length(list);

	if (check_type(list, json_type_array, "a list", error))
		return -EINVAL;
	if (!key->max || (length >= key->min && length <= key->max))
		return 0;
	if (key->min)
		return error_set(error, "must have %" PRId64 " to %" PRId64 " items", key->min,
				 key->max);
	return error_set(error, "has more than %" PRId64 " items", key->max);
}

static int read_value(const struct json_key *key, json_object *value, void *record,
		      struct error *error)
{
	const struct key_type *type = key->type;
	void *field = key->size ? (char *)record + key->offset : NULL;

	if (type->is_list ? check_list(key, value, error) : type->read(key, value, field, error))
		return error_set(error, "\"%s\" %s", key->path, error->text);
	for (size_t i = 0; type->is_list && type->read && i < json_length(value); i++)
		if (type->read(key, json_object_array_get_idx(value, i), field, error))
			return error_set(error, "item %zu of \"%s\": %s", i + 1, key->path,
					 error->text);
	return 0;
}

static const char *last_name(const char *path)
{
	const char *dot = strrchr(path, '.');

	return dot ? dot + 1 : path;
}

static bool is_in_section(const struct json_key *key, const char *section)
{
	size_t length = last_name(key->path) - key->path;

	return length ? length == strlen(section) + 1 && !strncmp(key->path, section, length - 1) :
			!*section;
}

static const struct json_key *find_key(const struct json_key *keys, const char *section,
				       const char *name)
{
	for (const struct json_key *key = keys; key->path; key++)
		if (is_in_section(key, section) && !strcmp(last_name(key->path), name))
			return key;
	return NULL;
}

static int unknown_key(const struct json_key *keys, const char *section, const char *member,
		       struct error *error)
{
	struct nearest nearest = { .word = member };

	error_set(error, "unknown key \"%s%s%.60s\"", section, *section ? "." : "", member);
	for (const struct json_key *key = keys; key->path; key++) {
		const char *name = last_name(key->path);

		if (is_in_section(key, section))
			nearest_offer(&nearest, name);
		else if (!strcmp(name, last_name(member)) && name == key->path)
			return error_set(error, "%s; \"%s\" belongs at the top", error->text, name);
		else if (!strcmp(name, last_name(member)))
			return error_set(error, "%s; \"%s\" belongs in the object \"%.*s\"",
					 error->text, name, (int)(name - key->path - 1), key->path);
	}
	return nearest_suggest(&nearest, error);
}

/* NOLINTNEXTLINE(misc-no-recursion): only as deep as the table's sections */
static int read_section(const struct json_key *keys, const char *section, json_object *object,
			void *record, struct error *error)
{
	json_object_object_foreach(object, member, value) {
		const struct json_key *key = find_key(keys, section, member);

		if (!key)
			return unknown_key(keys, section, member, error);
		if (read_value(key, value, record, error) ||
		    (key->type == &key_section &&
		     read_section(keys, key->path, value, record, error)))
			return -EINVAL;
	}
	return 0;
}

int json_key_require(json_object *object, const char *path, struct error *error)
{
	return json_at(object, path) ? 0 : error_set(error, "\"%s\" is missing", path);
}

int json_keys_read(const struct json_key *keys, json_object *object, void *record,
		   struct error *error)
{
	const struct json_key *version = find_key(keys, "", "version");

	if (!json_object_is_type(object, json_type_object))
		return error_set(error, "not a JSON object");
	/* First, because a newer format may have keys that are unknown here. */
	if (version && is_whole(json_at(object, "version")) &&
	    json_number_at(object, "version") > version->max)
		return error_set(
			error,
			"\"version\" is %.20s, and this program reads only version %" PRId64
			": is the file for a newer dmguard?",
			json_text_at(object, "version"), version->max);
	if (read_section(keys, "", object, record, error))
		return -EINVAL;
	for (const struct json_key *key = keys; key->path; key++)
		if (key->required && json_key_require(object, key->path, error))
			return -EINVAL;
	return 0;
}

json_object *json_keys_write(const struct json_key *keys, const void *record)
{
	json_object *object = json_object_new_object();

	for (const struct json_key *key = keys; key->path; key++) {
		const void *field = (const char *)record + key->offset;
		json_object *value = key->type->write ? key->type->write(key, field) : NULL;

		if (value)
			json_set(object, key->path, value);
	}
	return object;
}
