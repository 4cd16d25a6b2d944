// SPDX-License-Identifier: GPL-2.0
#include "ship/fields.h"

#include <string.h>

#include "base/util.h"

#define DIGITS		 "0123456789"
#define TOKEN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "._:+-"

const char *field_token(json_object *record, const char *path, size_t max)
{
	const char *text = json_string_of(json_at(record, path)) ?: "";
	size_t length = strspn(text, TOKEN_CHARACTERS);

	return length && length <= max && !text[length] ? text : NULL;
}

/* Reads 2000-01-02T03:04:05.678901Z, with up to six decimals. */
static bool parse_time(const char *text, int64_t *milliseconds)
{
	struct tm parts = {};
	const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) : NULL;

	if (!rest || rest - text != strlen("2000-01-02T03:04:05"))
		return false;

	size_t decimals = *rest == '.' ? strspn(++rest, DIGITS) : 0;

	*milliseconds = timegm(&parts);
	for (size_t i = 0; i < 3; i++)
		*milliseconds = *milliseconds * 10 + (i < decimals ? rest[i] - '0' : 0);
	return decimals <= 6 && rest[(int)decimals - 1] != '.' && !strcmp(rest + decimals, "Z");
}

const char *field_timestamp(json_object *record)
{
	const char *text = field_token(record, "@timestamp", TOKEN_MAX_BYTES);
	int64_t milliseconds;

	return parse_time(text, &milliseconds) ? text : NULL;
}

int64_t field_milliseconds(json_object *record)
{
	int64_t milliseconds;

	if (parse_time(field_token(record, "@timestamp", TOKEN_MAX_BYTES), &milliseconds))
		return milliseconds;
	return (int64_t)(clock_ns(CLOCK_REALTIME) / 1000000);
}

bool field_is_alert(json_object *record)
{
	return !strcmp(json_text_at(record, "event.kind"), "alert");
}

void field_copy(json_object *to, const char *to_path, json_object *from, const char *from_path)
{
	json_object *value = json_at(from, from_path);

	if (value && !json_object_is_type(value, json_type_object) &&
	    !json_object_is_type(value, json_type_array))
		json_set(to, to_path, json_object_get(value));
}
