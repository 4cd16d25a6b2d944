// SPDX-License-Identifier: GPL-2.0
#include "base/crash_words.h"

#include <stdbool.h>
#include <string.h>

#include "base/util.h"

#define SEPARATORS ": "

/* Syzkaller takes any line that holds one of these for a crash. Each has a separator. */
static const char *const phrases[] = {
	"BUG:",
	"WARNING:",
	"INFO:",
	"UBSAN:",
	"PANIC:",
	"panic:",
	"SYZFAIL:",
	"SYZFATAL:",
	"fatal error:",
	"kernel BUG",
	"Kernel BUG",
	"Kernel panic",
	"BUG kmalloc-",
	"Unable to handle kernel",
	"general protection fault",
	"stack segment:",
	"divide error:",
	"divide_error:",
	"invalid opcode:",
	"Internal error:",
	"Unhandled fault:",
	"Alignment trap:",
	"Booting the kernel.",
	"unregister_netdevice: waiting for",
	"VFS: Close: file count is 0",
	"VFS: Busy inodes after unmount",
	"trusty: panic",
	"int3:",
	"rust_kernel: panicked",
};

static bool is_first_separator_of_phrase(const char *text, size_t at)
{
	for (size_t i = 0; strchr(SEPARATORS, text[at]) && i < ARRAY_SIZE(phrases); i++) {
		size_t before = strcspn(phrases[i], SEPARATORS);

		if (before <= at && !strncmp(text + at - before, phrases[i], strlen(phrases[i])))
			return true;
	}
	return false;
}

static char *defuse(const char *text, const char *escape)
{
	size_t room = strlen(escape) + sizeof("NN");
	char *result = malloc(strlen(text) * room + 1);
	char *end = result;

	if (!result)
		return NULL;
	for (size_t at = 0; text[at]; at++) {
		if (is_first_separator_of_phrase(text, at))
			end += snprintf(end, room, "%s%02x", escape, text[at]);
		else
			*end++ = text[at];
	}
	*end = '\0';
	return result;
}

char *crash_words_defuse(const char *text)
{
	return defuse(text, "\\x");
}

char *crash_words_defuse_json(const char *json)
{
	return defuse(json, "\\u00");
}
