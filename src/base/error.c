// SPDX-License-Identifier: GPL-2.0
#include "base/error.h"

#include <stdarg.h>

int refuse(struct obstacle *fault, const char *format, ...)
{
	struct obstacle said;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(said.text, sizeof(said.text), format, arguments);
	va_end(arguments);
	*fault = said;
	return -EINVAL;
}
