// SPDX-License-Identifier: GPL-2.0
#include "base/error.h"

#include <stdarg.h>

int error_set(struct error *error, const char *format, ...)
{
	struct error said;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(said.text, sizeof(said.text), format, arguments);
	va_end(arguments);
	*error = said;
	return -EINVAL;
}
