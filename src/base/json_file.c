// SPDX-License-Identifier: GPL-2.0
#include "base/json_file.h"

#include <endian.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistr.h>

#include "base/file_trust.h"
#include "base/json_source.h"
#include "base/log.h"
#include "base/util.h"

#define UTF8_BOM  "\xef\xbb\xbf"
#define UTF16_BOM 0xfeff

/* The text itself is never quoted: it may hold a secret. */
static const char *explain(enum json_tokener_error code, const char *place)
{
	if (code == json_tokener_error_parse_string)
		return "a backslash starts no escape; write \\\\ for a backslash";
	if (*place & 0x80)
		return "a character outside ASCII, such as a curly quote or a no-break space";
	if (*place == '`')
		return "a backquote, as of a Markdown fence";
	return json_tokener_error_desc(code);
}

static int parse_json(const char *text, json_object **root, struct error *error)
{
	size_t length = strlen(text);

	if (!text[strspn(text, " \t\r\n")])
		return error_set(error, "not valid JSON: it is empty");

	json_tokener *parser = json_tokener_new_ex(JSON_FILE_MAX_DEPTH);

	if (!parser)
		return error_set(error, "out of memory");
	/* Passing the NUL tells json-c that the input is complete. */
	*root = json_tokener_parse_ex(parser, text, (int)length + 1);

	enum json_tokener_error code = json_tokener_get_error(parser);
	size_t end = json_tokener_get_parse_end(parser);
	const char *place = text + (end < length ? end : length);
	unsigned int line = json_source_line(text, place - text);

	json_tokener_free(parser);
	if (code == json_tokener_error_depth)
		return error_set(error, "line %u: nested more than %d levels deep", line,
				 JSON_FILE_MAX_DEPTH);
	if (code != json_tokener_success)
		return error_set(error, "line %u: not valid JSON: %s", line, explain(code, place));
	if (end < length)
		return error_set(error, "line %u: text after the end of the object", line);
	return 0;
}

static uint16_t utf16_unit(const char *bytes, bool big_endian)
{
	uint16_t unit;

	memcpy(&unit, bytes, sizeof(unit));
	return big_endian ? be16toh(unit) : le16toh(unit);
}

/* Without a byte order mark, JSON starts with an ASCII character. */
static bool is_utf16(const char *bytes, size_t length, bool big_endian)
{
	uint16_t first = length >= sizeof(first) ? utf16_unit(bytes, big_endian) : 0;

	return first == UTF16_BOM || (first && first < 0x80);
}

/* Not with iconv, whose modules a static program cannot load. */
static int convert_utf16(const char *bytes, size_t *length, char *text, struct error *error)
{
	bool big_endian = is_utf16(bytes, *length, true), is_truncated = *length % 2;
	auto_free uint16_t *units = malloc(*length);
	size_t count = *length / 2;

	if (!units)
		return error_set(error, "out of memory");
	for (size_t i = 0; i < count; i++)
		units[i] = utf16_unit(bytes + 2 * i, big_endian);

	const uint16_t *invalid = u16_check(units, count);

	/* This cannot fail, since the input is valid and the output has room. */
	*length *= 2;
	u16_to_u8(units, invalid ? (size_t)(invalid - units) : count, (uint8_t *)text, length);
	if (invalid || is_truncated)
		return error_set(error, "line %u: broken UTF-16; save the file as UTF-8 text",
				 json_source_line(text, *length));
	return 0;
}

/* The text needs room for twice the length and a NUL. */
static int decode(const char *bytes, size_t length, char *text, struct error *error)
{
	if (!is_utf16(bytes, length, false) && !is_utf16(bytes, length, true))
		memcpy(text, bytes, length);
	else if (convert_utf16(bytes, &length, text, error))
		return -EINVAL;
	text[length] = '\0';
	if (strlen(text) != length)
		return error_set(error, "line %u: the file holds NUL bytes; save it as UTF-8 text",
				 json_source_line(text, strlen(text)));
	if (!strncmp(text, UTF8_BOM, strlen(UTF8_BOM)))
		memset(text, ' ', strlen(UTF8_BOM));
	return 0;
}

static int parse_bytes(const char *bytes, size_t length, json_object **root,
		       struct error *duplicate, struct error *error)
{
	if (length > JSON_FILE_MAX_BYTES)
		return error_set(error, "larger than the limit of 1 MiB");

	auto_free char *text = malloc(2 * length + 1);

	if (!text)
		return error_set(error, "out of memory");
	if (decode(bytes, length, text, error) || json_source_blank_comments(text, error) ||
	    parse_json(text, root, error))
		return -EINVAL;
	return json_source_check_keys(text, duplicate, error);
}

int json_file_parse(const char *text, size_t length, json_object **root, struct error *error)
{
	struct error duplicate;

	return parse_bytes(text, length, root, &duplicate, error);
}

/* A named pipe could block its reader for ever. A shell's pipe already has a writer. */
static int check_type(const char *path, struct error *error)
{
	struct statfs system;
	struct stat status;

	if (stat(path, &status) || statfs(path, &system))
		return error_set(error, "%s", strerror(errno));
	if (S_ISDIR(status.st_mode))
		return error_set(error, "%s", strerror(EISDIR));
	if (!S_ISREG(status.st_mode) && system.f_type != PIPEFS_MAGIC)
		return error_set(error, "not a regular file");
	return 0;
}

int json_file_load(const char *path, json_object **root, struct error *untrusted,
		   struct error *error)
{
	if (untrusted)
		untrusted->text[0] = '\0';
	if (check_type(path, error))
		return -EINVAL;

	/* O_NONBLOCK, in case a named pipe has replaced the file since that check. */
	auto_close int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	auto_free char *text = malloc(JSON_FILE_MAX_BYTES + 1);
	struct error duplicate = {};
	size_t length = 0;

	if (file < 0 || !text || fcntl(file, F_SETFL, 0))
		return error_set(error, "%s", strerror(errno));
	if (untrusted && file_check_trust(file, path, untrusted) && untrusted == error)
		return -EINVAL;
	for (ssize_t got = 1; got && length <= JSON_FILE_MAX_BYTES; length += got) {
		got = TEMP_FAILURE_RETRY(
			read(file, text + length, JSON_FILE_MAX_BYTES + 1 - length));
		if (got < 0)
			return error_set(error, "%s", strerror(errno));
	}
	if (parse_bytes(text, length, root, &duplicate, error))
		return -EINVAL;
	if (*duplicate.text)
		log_line("warning: %s: %s", path, duplicate.text);
	return 0;
}

int json_file_load_trusted(const char *path, json_object **root, struct error *error)
{
	return json_file_load(path, root, error, error);
}
