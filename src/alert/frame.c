// SPDX-License-Identifier: GPL-2.0
#include "alert/frame.h"

#include <string.h>

#include "base/text.h"
#include "base/util.h"

const char *const stack_paths[STACK_COUNT] = { "dmguard.alloc_stack", "dmguard.map_stack",
					       "dmguard.free_stack" };

static bool take_until(const char **text, const char *stop, char *part, size_t size)
{
	size_t length = strcspn(*text, stop);

	if (!length || length >= size || !(*text)[length])
		return false;
	*(char *)mempcpy(part, *text, length) = '\0';
	*text += length;
	return true;
}

static bool take_number(const char **text, const char *prefix, uint64_t *number)
{
	char *end;

	if (strncmp(*text, prefix, strlen(prefix)) != 0)
		return false;
	*number = strtoull(*text + strlen(prefix), &end, 16);
	*text = end;
	return true;
}

bool frame_parse(const char *text, struct frame *frame)
{
	*frame = (struct frame){ .module = KERNEL_MODULE };
	if (!take_until(&text, "+", frame->symbol, sizeof(frame->symbol)) ||
	    !take_number(&text, "+0x", &frame->offset) ||
	    !take_number(&text, "/0x", &frame->size) || frame->offset > frame->size)
		return false;
	if (strncmp(text, " [", 2) != 0)
		return true;
	text += 2;
	return take_until(&text, "] ", frame->module, sizeof(frame->module)) &&
	       text_is_name(frame->module);
}

bool frame_is_of(const char *text, const char *function)
{
	size_t length = strlen(function);

	return length && length == strcspn(text, ".+") && !strncmp(text, function, length);
}
