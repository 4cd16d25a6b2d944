// SPDX-License-Identifier: GPL-2.0
#include "ship/template.h"

#include <json-c/json_visit.h>
#include <string.h>

#include "base/util.h"

#define PATH_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_.@"
#define PATH_BYTES	96
#define TEMPLATE_BYTES	8192

/* Reads the placeholder that begins at `text`. Returns what follows it, or NULL if it is none. */
static const char *read_placeholder(const char *text, char path[PATH_BYTES])
{
	const char *name = text + strlen("{{") + strspn(text + strlen("{{"), " ");
	size_t length = strspn(name, PATH_CHARACTERS);
	const char *end = name + length + strspn(name + length, " ");

	if (!length || length >= PATH_BYTES || strncmp(end, "}}", strlen("}}")) != 0)
		return NULL;
	snprintf(path, PATH_BYTES, "%.*s", (int)length, name);
	return end + strlen("}}");
}

/* NOLINTNEXTLINE(readability-non-const-parameter): json-c's type */
static int check_value(json_object *value, int flags __maybe_unused,
		       json_object *parent __maybe_unused, const char *key __maybe_unused,
		       size_t *index __maybe_unused, void *error)
{
	char path[PATH_BYTES];

	for (const char *text = json_string_of(value); text && (text = strstr(text, "{{"));) {
		text = read_placeholder(text, path);
		if (!text) {
			error_set(error, "\"body\" has a {{ that is not like {{host.name}}");
			return JSON_C_VISIT_RETURN_ERROR;
		}
	}
	return JSON_C_VISIT_RETURN_CONTINUE;
}

int template_check(json_object *template, struct error *error)
{
	if (strlen(json_object_to_json_string_ext(template, JSON_ONE_LINE) ?: "") > TEMPLATE_BYTES)
		return error_set(error, "\"body\" is larger than %d bytes", TEMPLATE_BYTES);
	return json_c_visit(template, 0, check_value, error) ? -EINVAL : 0;
}

static void print_field(FILE *stream, const char *text)
{
	size_t length = strnlen(text, TEMPLATE_FIELD_BYTES);

	/* Not inside a character. */
	while (length && (text[length] & 0xc0) == 0x80)
		length--;
	fwrite(text, 1, length, stream);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): json-c's type */
static int fill_value(json_object *value, int flags __maybe_unused,
		      json_object *parent __maybe_unused, const char *key __maybe_unused,
		      size_t *index __maybe_unused, void *record)
{
	const char *text = json_string_of(value);
	auto_free char *filled = NULL;
	char path[PATH_BYTES];
	size_t length;

	if (!text || !strstr(text, "{{"))
		return JSON_C_VISIT_RETURN_CONTINUE;

	FILE *stream = open_memstream(&filled, &length);

	if (!stream)
		return JSON_C_VISIT_RETURN_ERROR;
	for (const char *start; text && (start = strstr(text, "{{"));) {
		fwrite(text, 1, start - text, stream);
		text = read_placeholder(start, path);
		print_field(stream, text ? json_text_at(record, path) : "");
	}
	fputs(text ?: "", stream);
	return fclose(stream) || !json_object_set_string(value, filled) ?
		       JSON_C_VISIT_RETURN_ERROR :
		       JSON_C_VISIT_RETURN_CONTINUE;
}

json_object *template_fill(json_object *template, json_object *record)
{
	json_object *body = NULL;

	if (!json_object_deep_copy(template, &body, NULL) &&
	    !json_c_visit(body, 0, fill_value, record))
		return body;
	json_object_put(body);
	return NULL;
}
