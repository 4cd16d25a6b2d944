// SPDX-License-Identifier: GPL-2.0
#include "base/terminal.h"

#include <stdarg.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

static const char *const colours[] = {
	[STYLE_TITLE] = "1",
	[STYLE_GOOD] = "32",
	[STYLE_WARNING] = "33",
	[STYLE_BAD] = "1;31",
};

bool terminal_is_capable(int descriptor)
{
	return isatty(descriptor) && strcmp(getenv("TERM") ?: "dumb", "dumb") != 0;
}

static bool wants_colour(void)
{
	static int wanted = -1;

	if (wanted < 0)
		wanted = !*(getenv("NO_COLOR") ?: "") && terminal_is_capable(STDOUT_FILENO);
	return wanted;
}

__attribute__((format(printf, 2, 0))) static void print_text(enum style style, const char *format,
							     va_list arguments)
{
	char text[4096];

	vsnprintf(text, sizeof(text), format, arguments);

	auto_free char *safe = text_for_terminal(text);

	if (style != STYLE_PLAIN && wants_colour())
		printf("\033[%sm%s\033[0m", colours[style], safe ?: "");
	else
		fputs(safe ?: "", stdout);
}

void print_line(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_text(STYLE_PLAIN, format, arguments);
	va_end(arguments);
	putchar('\n');
}

void print_styled(enum style style, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_text(style, format, arguments);
	va_end(arguments);
	putchar('\n');
}

void print_part(enum style style, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_text(style, format, arguments);
	va_end(arguments);
}

void print_json(json_object *value)
{
	auto_free char *safe =
		text_json_for_terminal(json_object_to_json_string_ext(value, JSON_ONE_LINE) ?: "");

	puts(safe ?: "");
}

enum style severity_style(const char *severity)
{
	if (!strcmp(severity, "high"))
		return STYLE_BAD;
	return strcmp(severity, "medium") ? STYLE_PLAIN : STYLE_WARNING;
}
