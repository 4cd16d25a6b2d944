// SPDX-License-Identifier: GPL-2.0
#include "policy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include "names.h"
#include "util.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum key_type {
	KEY_SECTION,
	KEY_MODE,
	KEY_FLAG,
	KEY_NUMBER,
};

struct key {
	const char *path;
	enum key_type type;
	size_t offset;
	uint64_t least;
	uint64_t most;
};

#define FIELD(name) offsetof(struct policy, name)

static const struct key keys[] = {
	{ "version", KEY_NUMBER, FIELD(version), POLICY_VERSION, POLICY_VERSION },
	{ "mode", KEY_MODE, FIELD(mode), 0, 0 },
	{ "fallback", KEY_FLAG, FIELD(fallback), 0, 0 },
	{ "kernel_addresses", KEY_FLAG, FIELD(kernel_addresses), 0, 0 },
	{ "limits", KEY_SECTION, 0, 0, 0 },
	{ "limits.alert_burst", KEY_NUMBER, FIELD(alert_burst), 1, 1000000 },
	{ "limits.alerts_per_minute", KEY_NUMBER, FIELD(alerts_per_minute), 1, 1000000 },
	{ "limits.kills_per_minute", KEY_NUMBER, FIELD(kills_per_minute), 0, 1000000 },
	{ "limits.quarantine_pages", KEY_NUMBER, FIELD(quarantine_pages), 1, 1ULL << 32 },
	{ "limits.mapped_pages", KEY_NUMBER, FIELD(mapped_pages), 0, 1ULL << 30 },
};

struct policy policy_defaults(void)
{
	return (struct policy){
		.version = POLICY_VERSION,
		.mode = DMG_MODE_AUDIT,
		.alert_burst = 50,
		.alerts_per_minute = 60,
		.kills_per_minute = 60,
		.quarantine_pages = 16384,
	};
}

__attribute__((format(printf, 2, 3))) static int refuse(struct policy_error *error,
							const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error->text, sizeof(error->text), format, arguments);
	va_end(arguments);
	return -EINVAL;
}

static int read_value(const struct key *key, json_object *value, struct policy *policy,
		      struct policy_error *error)
{
	const char *shown = json_object_to_json_string_ext(value, JSON_ONE_LINE);
	void *field = (char *)policy + key->offset;

	if (key->type == KEY_FLAG) {
		if (!json_object_is_type(value, json_type_boolean))
			return refuse(error, "\"%s\" must be true or false, not %.60s", key->path,
				      shown);
		*(bool *)field = json_object_get_boolean(value);
	} else if (key->type == KEY_MODE) {
		const char *name = json_object_get_string(value) ?: "";
		bool whole = strlen(name) == (size_t)json_object_get_string_len(value);
		int mode = whole ? mode_by_name(name) : -1;

		if (mode < 0)
			return refuse(
				error,
				"\"%s\" must be \"audit\", \"contain\" or \"block\", not %.60s",
				key->path, shown);
		*(enum dmg_mode *)field = mode;
	} else {
		uint64_t number = json_object_get_int64(value);

		if (!json_object_is_type(value, json_type_int) || number < key->least ||
		    number > key->most)
			return refuse(error,
				      "\"%s\" must be a whole number from %" PRIu64 " to %" PRIu64
				      ", not %.60s",
				      key->path, key->least, key->most, shown);
		*(uint64_t *)field = number;
	}
	return 0;
}

static const struct key *find_key(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (!strcmp(keys[i].path, path))
			return &keys[i];
	return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the sections in the table of keys */
static int read_section(json_object *section, const char *name, struct policy *policy,
			struct policy_error *error)
{
	if (!json_object_is_type(section, json_type_object))
		return *name ? refuse(error, "\"%s\" must be an object", name) :
			       refuse(error,
				      "a policy is a JSON object, such as {\"mode\": \"audit\"}");

	json_object_object_foreach(section, member, value) {
		char path[128];

		snprintf(path, sizeof(path), "%s%s%s", name, *name ? "." : "", member);

		const struct key *key = strchr(member, '.') ? NULL : find_key(path);

		if (!key)
			return refuse(error, "unknown key \"%s\"", path);

		int result = key->type == KEY_SECTION ?
				     read_section(value, key->path, policy, error) :
				     read_value(key, value, policy, error);

		if (result)
			return result;
	}
	return 0;
}

static unsigned int line_at(const char *text, size_t offset)
{
	unsigned int line = 1;

	for (size_t i = 0; i < offset; i++)
		line += text[i] == '\n';
	return line;
}

static int parse_json(const char *text, size_t length, json_object **root,
		      struct policy_error *error)
{
	/* The line end closes a last comment, and the terminator tells the parser that it has all.
	 */
	auto_free char *whole = NULL;

	if (memchr(text, '\0', length))
		return refuse(error, "the file holds NUL bytes; save it as UTF-8 text");
	if (asprintf(&whole, "%.*s\n", (int)length, text) < 0) {
		whole = NULL;
		return refuse(error, "out of memory");
	}

	json_tokener *parser = json_tokener_new_ex(POLICY_MAX_DEPTH);

	if (!parser)
		return refuse(error, "out of memory");
	*root = json_tokener_parse_ex(parser, whole, (int)length + 2);

	enum json_tokener_error problem = json_tokener_get_error(parser);
	size_t end = json_tokener_get_parse_end(parser);
	unsigned int line = line_at(text, end < length ? end : length);

	json_tokener_free(parser);
	if (problem == json_tokener_error_depth)
		return refuse(error, "line %u: nested more than %d levels deep", line,
			      POLICY_MAX_DEPTH);
	if (problem != json_tokener_success)
		return refuse(error, "line %u: not valid JSON: %s", line,
			      json_tokener_error_desc(problem));
	if (end < length)
		return refuse(error, "line %u: text after the end of the policy", line);
	return 0;
}

int policy_parse(const char *text, size_t length, struct policy *policy, struct policy_error *error)
{
	const size_t mark = strlen(BYTE_ORDER_MARK);
	struct policy parsed = policy_defaults();
	auto_json json_object *root = NULL;

	if (length > POLICY_MAX_BYTES)
		return refuse(error, "larger than the limit of 1 MiB");
	if (length >= mark && !memcmp(text, BYTE_ORDER_MARK, mark)) {
		text += mark;
		length -= mark;
	}

	int result =
		parse_json(text, length, &root, error) ?: read_section(root, "", &parsed, error);

	if (!result)
		*policy = parsed;
	return result;
}

int policy_load(const char *path, struct policy *policy, struct policy_error *error)
{
	auto_free char *text = malloc(POLICY_MAX_BYTES + 1);
	auto_fclose FILE *file = fopen(path, "re");

	if (!text || !file)
		return refuse(error, "%s", strerror(errno));

	size_t length = fread(text, 1, POLICY_MAX_BYTES + 1, file);

	if (ferror(file))
		return refuse(error, "%s", strerror(errno));
	return policy_parse(text, length, policy, error);
}

json_object *policy_to_json(const struct policy *policy)
{
	json_object *root = json_object_new_object();

	for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
		const void *field = (const char *)policy + key->offset;

		if (key->type == KEY_MODE)
			json_set_text(root, key->path, mode_names[*(const enum dmg_mode *)field]);
		else if (key->type == KEY_FLAG)
			json_set_flag(root, key->path, *(const bool *)field);
		else if (key->type == KEY_NUMBER)
			json_set_number(root, key->path, *(const uint64_t *)field);
	}
	return root;
}
