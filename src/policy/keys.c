// SPDX-License-Identifier: GPL-2.0
#include "policy/keys.h"

#include <inttypes.h>
#include <string.h>

#include "base/nearest.h"
#include "base/text.h"

/* Ends the error with the value that the user wrote. */
static int refuse_value(const struct policy_key *key, json_object *value, const char *predicate,
			struct error *error)
{
	return error_set(error, "\"%s\" %s, not %.60s", key->path, predicate,
			 json_object_to_json_string_ext(value, JSON_ONE_LINE));
}

static int read_section(const struct policy_key *key, json_object *value, void *field UNUSED,
			struct error *error)
{
	if (!json_object_is_type(value, json_type_object))
		return refuse_value(key, value, "must be an object", error);
	return 0;
}

static int read_note(const struct policy_key *key, json_object *value, void *field UNUSED,
		     struct error *error)
{
	if (!json_object_is_type(value, json_type_string))
		return refuse_value(key, value, "must be a string", error);
	return 0;
}

static int read_flag(const struct policy_key *key, json_object *value, void *field,
		     struct error *error)
{
	if (!json_object_is_type(value, json_type_boolean))
		return refuse_value(key, value, "must be true or false", error);
	*(bool *)field = json_object_get_boolean(value);
	return 0;
}

static json_object *write_flag(const struct policy_key *key UNUSED, const void *field)
{
	return json_object_new_boolean(*(const bool *)field);
}

/* 1e6 and 50.0 count too, as they do in JSON Schema. */
static bool is_whole(json_object *value, uint64_t least, uint64_t most, uint64_t *whole)
{
	if (!json_object_is_type(value, json_type_int) &&
	    !json_object_is_type(value, json_type_double))
		return false;

	double number = json_object_get_double(value);

	if (!(number >= (double)least && number <= (double)most))
		return false;
	*whole = (uint64_t)number;
	return (double)*whole == number;
}

static int read_number(const struct policy_key *key, json_object *value, void *field,
		       struct error *error)
{
	if (is_whole(value, key->least, key->most, field))
		return 0;
	if (key->least == key->most)
		error_set(error, "must be the number %" PRIu64, key->least);
	else
		error_set(error, "must be a whole number from %" PRIu64 " to %" PRIu64, key->least,
			  key->most);
	return refuse_value(key, value, error->text, error);
}

static json_object *write_number(const struct policy_key *key UNUSED, const void *field)
{
	return json_object_new_int64((int64_t)*(const uint64_t *)field);
}

static int read_choice(const struct policy_key *key, json_object *value, void *field,
		       struct error *error)
{
	struct nearest nearest = { .word = json_string_of(value) ?: "" };

	for (unsigned int i = 0; i < key->most; i++)
		if (!strcasecmp(nearest.word, key->choices[i])) {
			*(int *)field = (int)i;
			return 0;
		}
	error_set(error, "must be");
	for (unsigned int i = 0; i < key->most; i++) {
		const char *joint = i + 1 == key->most ? " or" : ",";

		error_set(error, "%s%s \"%s\"", error->text, i ? joint : "", key->choices[i]);
		nearest_offer(&nearest, key->choices[i]);
	}
	refuse_value(key, value, error->text, error);
	return nearest_suggest(&nearest, error);
}

static json_object *write_choice(const struct policy_key *key, const void *field)
{
	int choice = *(const int *)field;

	return choice == POLICY_ANY ? NULL : json_text(key->choices[choice]);
}

static int read_severity(const struct policy_key *key, json_object *value, void *field,
			 struct error *error)
{
	const char *const names[] = { severity_name(SEVERITY_LOW), severity_name(SEVERITY_MEDIUM),
				      severity_name(SEVERITY_HIGH) };
	int choice = 0;

	if (read_choice(&(struct policy_key){ key->path, CHOICES(names) }, value, &choice, error))
		return -EINVAL;
	*(enum severity *)field = severity_by_name(names[choice]);
	return 0;
}

static json_object *write_severity(const struct policy_key *key UNUSED, const void *field)
{
	return json_text(severity_name(*(const enum severity *)field));
}

static int read_text(const struct policy_key *key, json_object *value, void *field,
		     struct error *error)
{
	const char *text = json_string_of(value);

	if (!text)
		return refuse_value(key, value, "must be a string", error);
	if (strlen(text) > key->most)
		return error_set(error, "\"%s\" is longer than %" PRIu64 " bytes", key->path,
				 key->most);

	auto_free char *harmless = text_for_terminal(text);

	if (!harmless || strcmp(harmless, text) != 0)
		return refuse_value(key, value, "must be UTF-8 text without control characters",
				    error);
	snprintf(field, key->most + 1, "%s", text);
	return key->check(field, error) ? refuse_value(key, value, error->text, error) : 0;
}

static int read_text_or_number(const struct policy_key *key, json_object *value, void *field,
			       struct error *error)
{
	uint64_t number;

	if (json_object_is_type(value, json_type_string))
		return read_text(key, value, field, error);
	if (!is_whole(value, 0, UINT32_MAX, &number))
		return refuse_value(key, value, "must be a name or a number from 0", error);
	snprintf(field, key->most + 1, "%" PRIu64, number);
	return key->check(field, error) ? refuse_value(key, value, error->text, error) : 0;
}

static json_object *write_text(const struct policy_key *key UNUSED, const void *field)
{
	return *(const char *)field ? json_text(field) : NULL;
}

int policy_names_add(const struct policy_key *key, char names[POLICY_NAMES_TEXT], const char *name,
		     struct error *error)
{
	size_t length = strlen(names);

	length += snprintf(names + length, POLICY_NAMES_TEXT - length, "%s ", name);
	if (length >= POLICY_NAMES_TEXT)
		return error_set(error, "the names in \"%s\" exceed %d bytes", key->path,
				 POLICY_NAMES_TEXT - 1);
	return 0;
}

void policy_names_append(json_object *list, const char *prefix, const char *names)
{
	for (size_t length; *names; names += length + 1) {
		char item[POLICY_NAME_TEXT];

		length = strcspn(names, " ");
		snprintf(item, sizeof(item), "%s%.*s", prefix, (int)length, names);
		json_object_array_add(list, json_text(item));
	}
}

static int read_names(const struct policy_key *key, json_object *list, void *field,
		      struct error *error)
{
	if (!json_object_is_type(list, json_type_array))
		return error_set(error, "\"%s\" must be a list of the names of profiles",
				 key->path);
	for (size_t i = 0; i < json_length(list); i++) {
		const char *name = json_string_of(json_object_array_get_idx(list, i));

		if (!text_is_name(name))
			return error_set(error, "item %zu of \"%s\" is not the name of a profile",
					 i + 1, key->path);
		if (policy_names_add(key, field, name, error))
			return -EINVAL;
	}
	return 0;
}

static json_object *write_names(const struct policy_key *key UNUSED, const void *field)
{
	json_object *list = json_object_new_array();

	policy_names_append(list, "", field);
	return list;
}

const struct key_type key_section = { read_section, NULL };
const struct key_type key_note = { read_note, NULL };
const struct key_type key_flag = { read_flag, write_flag };
const struct key_type key_number = { read_number, write_number };
const struct key_type key_choice = { read_choice, write_choice };
const struct key_type key_severity = { read_severity, write_severity };
const struct key_type key_text = { read_text, write_text };
const struct key_type key_text_or_number = { read_text_or_number, write_text };
const struct key_type key_names = { read_names, write_names };

static const char *last_name(const char *path)
{
	const char *dot = strrchr(path, '.');

	return dot ? dot + 1 : path;
}

static bool is_in(const struct policy_key *key, const char *section)
{
	size_t length = last_name(key->path) - key->path;

	return length ? length == strlen(section) + 1 && !strncmp(key->path, section, length - 1) :
			!*section;
}

static int refuse_key(const struct policy_key *keys, const char *section, const char *member,
		      struct error *error)
{
	struct nearest nearest = { .word = member };

	error_set(error, "unknown key \"%s%s%.60s\"", section, *section ? "." : "", member);
	for (const struct policy_key *key = keys; key->path; key++) {
		const char *name = last_name(key->path);

		if (is_in(key, section))
			nearest_offer(&nearest, name);
		else if (!strcmp(name, last_name(member)) && name == key->path)
			return error_set(error, "%s; \"%s\" belongs at the top", error->text, name);
		else if (!strcmp(name, last_name(member)))
			return error_set(error, "%s; \"%s\" belongs in the object \"%.*s\"",
					 error->text, name, (int)(name - key->path - 1), key->path);
	}
	return nearest_suggest(&nearest, error);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the sections in the table of keys */
static int read_members(const struct policy_key *keys, const char *section, json_object *object,
			void *record, struct error *error)
{
	json_object_object_foreach(object, member, value) {
		const struct policy_key *key = keys;

		while (key->path && !(is_in(key, section) && !strcmp(last_name(key->path), member)))
			key++;

		const char *path = key->path;

		if (!path)
			return refuse_key(keys, section, member, error);
		if (key->type->read(key, value, (char *)record + key->offset, error) ||
		    (key->type == &key_section && read_members(keys, path, value, record, error)))
			return -EINVAL;
	}
	return 0;
}

int policy_keys_read(const struct policy_key *keys, json_object *object, void *record,
		     struct error *error)
{
	if (!json_object_is_type(object, json_type_object))
		return error_set(error, "not a JSON object");
	return read_members(keys, "", object, record, error);
}

json_object *policy_keys_write(const struct policy_key *keys, const void *record)
{
	json_object *object = json_object_new_object();

	for (const struct policy_key *key = keys; key->path; key++) {
		const void *field = (const char *)record + key->offset;
		json_object *value = key->type->write ? key->type->write(key, field) : NULL;

		if (value)
			json_set(object, key->path, value);
	}
	return object;
}
