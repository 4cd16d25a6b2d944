// SPDX-License-Identifier: GPL-2.0
#include "audit/progress.h"

#include <stdarg.h>

#include "base/util.h"

#define REDRAW_NS (NS_PER_SECOND / 10)

static const char *shown_format;
static uint64_t shown_at;
static int shown_length;

void progress_show(const char *format, ...)
{
	static int on_terminal = -1;
	char text[80];
	va_list arguments;

	if (on_terminal < 0)
		on_terminal = isatty(STDERR_FILENO);
	if (!on_terminal ||
	    (format == shown_format && clock_ns(CLOCK_MONOTONIC) - shown_at < REDRAW_NS))
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	shown_length = fprintf(stderr, "\r%-*s", shown_length, text) - 1;
	shown_format = format;
	shown_at = clock_ns(CLOCK_MONOTONIC);
}

void progress_clear(void)
{
	if (shown_format)
		fprintf(stderr, "\r%*s\r", shown_length, "");
	shown_format = NULL;
	shown_length = 0;
}
