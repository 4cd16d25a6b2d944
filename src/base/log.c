// SPDX-License-Identifier: GPL-2.0
#include "base/log.h"

#include <errno.h>
#include <stdarg.h>

#include "base/crash_words.h"
#include "base/text.h"
#include "base/util.h"

void log_line(const char *format, ...)
{
	int saved_errno = errno;
	char line[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);

	auto_free char *printable = text_for_terminal(line);
	auto_free char *safe = printable ? crash_words_defuse(printable) : NULL;

	fprintf(stderr, "%s: %s\n", program_invocation_short_name, safe ?: "out of memory");
	errno = saved_errno;
}
