// SPDX-License-Identifier: GPL-2.0
#include "json_file.h"

#include <string.h>

#include "util.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static unsigned int line_at(const char *text, size_t offset)
{
	unsigned int line = 1;

	for (size_t i = 0; i < offset; i++)
		line += text[i] == '\n';
	return line;
}

static int parse_json(const char *text, size_t length, json_object **root, struct obstacle *error)
{
	/* The line end closes a last comment, and the terminator says that this is all. */
	auto_free char *whole = NULL;

	if (memchr(text, '\0', length))
		return refuse(error, "the file holds NUL bytes; save it as UTF-8 text");
	if (asprintf(&whole, "%.*s\n", (int)length, text) < 0) {
		whole = NULL;
		return refuse(error, "out of memory");
	}

	json_tokener *parser = json_tokener_new_ex(JSON_FILE_MAX_DEPTH);

	if (!parser)
		return refuse(error, "out of memory");
	*root = json_tokener_parse_ex(parser, whole, (int)length + 2);

	enum json_tokener_error problem = json_tokener_get_error(parser);
	size_t end = json_tokener_get_parse_end(parser);
	unsigned int line = line_at(text, end < length ? end : length);

	json_tokener_free(parser);
	if (problem == json_tokener_error_depth)
		return refuse(error, "line %u: nested more than %d levels deep", line,
			      JSON_FILE_MAX_DEPTH);
	if (problem != json_tokener_success)
		return refuse(error, "line %u: not valid JSON: %s", line,
			      json_tokener_error_desc(problem));
	if (end < length)
		return refuse(error, "line %u: text after the end of the object", line);
	return 0;
}

int json_file_parse(const char *text, size_t length, json_object **root, struct obstacle *error)
{
	size_t mark = strlen(BYTE_ORDER_MARK);

	if (length > JSON_FILE_MAX_BYTES)
		return refuse(error, "larger than the limit of 1 MiB");
	if (length < mark || memcmp(text, BYTE_ORDER_MARK, mark) != 0)
		mark = 0;
	return parse_json(text + mark, length - mark, root, error);
}

int json_file_load(const char *path, json_object **root, struct obstacle *error)
{
	auto_free char *text = malloc(JSON_FILE_MAX_BYTES + 1);
	auto_fclose FILE *file = fopen(path, "re");

	if (!text || !file)
		return refuse(error, "%s", strerror(errno));

	size_t length = fread(text, 1, JSON_FILE_MAX_BYTES + 1, file);

	if (ferror(file))
		return refuse(error, "%s", strerror(errno));
	return json_file_parse(text, length, root, error);
}

const char *json_whole_string(json_object *value)
{
	if (!json_object_is_type(value, json_type_string))
		return NULL;

	const char *text = json_object_get_string(value);

	return strlen(text) == (size_t)json_object_get_string_len(value) ? text : NULL;
}
