// SPDX-License-Identifier: GPL-2.0
#include "base/timestamp.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"

#define MICROSECONDS 1000000LL
#define LAST_SECOND  253402300799LL /* of the year 9999 */

static bool parse_age(const char *text, int64_t *time)
{
	static const char units[] = "smhdw";
	static const int64_t seconds[] = { 1, 60, 3600, 86400, 604800 };
	size_t digits = strspn(text, "0123456789");
	const char *unit = text[digits] ? strchr(units, text[digits]) : NULL;

	if (!digits || digits > 7 || !unit || text[digits + 1])
		return false;
	*time -= strtol(text, NULL, 10) * seconds[unit - units] * MICROSECONDS;
	return true;
}

static const char *parse_fraction(const char *text, int64_t *fraction)
{
	for (int64_t scale = MICROSECONDS / 10; isdigit((unsigned char)*text); scale /= 10)
		*fraction += (*text++ - '0') * scale;
	return text;
}

static bool parse_date(const char *text, int64_t *time)
{
	struct tm parts = {};
	int64_t fraction = 0;

	text = strspn(text, "0123456789") == 4 ? strptime(text, "%F", &parts) : NULL;
	if (text && *text && strchr("Tt ", *text))
		text = strptime(text + 1, "%R", &parts);
	if (text && *text == ':')
		text = strptime(text + 1, "%S", &parts);
	if (text && *text == '.')
		text = parse_fraction(text + 1, &fraction);
	if (text && *text)
		text = strptime(text, "%z", &parts);
	if (!text || *text)
		return false;

	long east = parts.tm_gmtoff;
	int day = parts.tm_mday;

	*time = (timegm(&parts) - east) * MICROSECONDS + fraction;
	return parts.tm_mday == day;
}

static struct timestamp format_time(int64_t when)
{
	struct timestamp time;
	struct tm parts;

	when = when < 0 ? 0 : when;

	size_t length = strftime(time.text, sizeof(time.text), "%FT%T",
				 gmtime_r(&(time_t){ when / MICROSECONDS }, &parts));

	snprintf(time.text + length, sizeof(time.text) - length, ".%06uZ",
		 (unsigned int)(when % MICROSECONDS));
	return time;
}

int timestamp_parse(const char *text, uint64_t now_ns, struct timestamp *time, struct error *error)
{
	int64_t when = (int64_t)(now_ns / 1000);

	if ((strcasecmp(text, "now") != 0 && !parse_age(text, &when) && !parse_date(text, &when)) ||
	    when / MICROSECONDS > LAST_SECOND)
		return error_set(
			error,
			"\"%s\" is no time: write 2026-01-31, 2026-01-31T08:00, now, or an age such as 30m, 2h or 7d",
			text);
	*time = format_time(when);
	return 0;
}

struct timestamp timestamp_in_utc(const char *text)
{
	int64_t when;

	if (!parse_date(text, &when) || when / MICROSECONDS > LAST_SECOND)
		return (struct timestamp){};
	return format_time(when);
}

struct timestamp timestamp_to_the_second(const char *text)
{
	struct timestamp time = timestamp_in_utc(text);
	char *fraction = strchr(time.text, '.');

	if (fraction)
		memcpy(fraction, "Z", sizeof("Z"));
	return time;
}
