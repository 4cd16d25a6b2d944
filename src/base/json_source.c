// SPDX-License-Identifier: GPL-2.0
#include "base/json_source.h"

#include <string.h>

#include "base/json.h"

#define QUOTES "\"'"
#define SPACES " \t\r\n"

unsigned int json_source_line(const char *text, size_t offset)
{
	unsigned int line = 1;

	for (size_t i = 0; i < offset; i++)
		line += text[i] == '\n';
	return line;
}

/* Includes the quotes. */
static size_t string_length(const char *string)
{
	size_t length = 1;

	while (string[length] && string[length] != string[0])
		length += string[length] == '\\' && string[length + 1] ? 2 : 1;
	return length + (string[length] != '\0');
}

static void blank(char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (text[i] != '\n')
			text[i] = ' ';
}

int json_source_blank_comments(char *text, struct error *error)
{
	/* In a file with LFs, an editor does not show a lone CR as the end of a line. */
	const char *line_end = strchr(text, '\n') ? "\n" : "\r";
	size_t length;

	for (char *next = text; *next; next += length) {
		length = strchr(QUOTES, *next) ? string_length(next) : 1;
		if (next[0] == '#' || (next[0] == '/' && next[1] == '/')) {
			length = strcspn(next, line_end);
			blank(next, length);
		} else if (next[0] == '/' && next[1] == '*') {
			const char *end = strstr(next + 2, "*/");

			if (!end)
				return error_set(error, "line %u: the comment has no end",
						 json_source_line(text, next - text));
			length = end + 2 - next;
			blank(next, length);
		}
	}
	return 0;
}

struct key_search {
	const char *text;
	json_tokener *parser;
	json_object *open_objects; /* a stack; each has the keys seen so far */
	struct error *duplicate;
};

static int note_key(struct key_search *search, const char *quoted, struct error *error)
{
	json_object *seen = json_object_array_get_idx(search->open_objects,
						      json_length(search->open_objects) - 1);
	size_t offset = quoted - search->text;

	json_tokener_reset(search->parser);

	auto_json json_object *string =
		json_tokener_parse_ex(search->parser, quoted, (int)string_length(quoted));
	const char *key = json_string_of(string);

	if (!key)
		return error_set(error, "line %u: a key holds a NUL character",
				 json_source_line(search->text, offset));
	if (!*search->duplicate->text && json_object_object_get_ex(seen, key, NULL))
		error_set(search->duplicate,
			  "line %u: \"%.60s\" is given again, and only the last counts",
			  json_source_line(search->text, offset), key);
	if (!seen || json_object_object_add(seen, key, NULL))
		return error_set(error, "out of memory");
	return 0;
}

static int search_keys(struct key_search *search, struct error *error)
{
	json_object *stack = search->open_objects;
	size_t length;

	for (const char *next = search->text; *next; next += length) {
		length = 1;
		if (*next == '{') {
			json_object_array_add(stack, json_object_new_object());
		} else if (*next == '}') {
			json_object_array_del_idx(stack, json_length(stack) - 1, 1);
		} else if (strchr(QUOTES, *next)) {
			length = string_length(next);
			if (next[length + strspn(next + length, SPACES)] == ':' &&
			    note_key(search, next, error))
				return -EINVAL;
		}
	}
	return 0;
}

int json_source_check_keys(const char *text, struct error *duplicate, struct error *error)
{
	auto_json json_object *stack = json_object_new_array();
	struct key_search search = { text, json_tokener_new(), stack, duplicate };

	duplicate->text[0] = '\0';
	if (!search.parser)
		return error_set(error, "out of memory");

	int result = stack ? search_keys(&search, error) : error_set(error, "out of memory");

	json_tokener_free(search.parser);
	return result;
}
