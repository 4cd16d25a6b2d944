/* SPDX-License-Identifier: GPL-2.0 */
/* Tells which exceptions of the policy can match nothing, and why. */
#ifndef DMG_DAEMON_EXCEPTIONS_H
#define DMG_DAEMON_EXCEPTIONS_H

#include "monitor/monitor.h"

/* What a search of the kernel's symbols found, which holds until a module or the policy changes. */
struct exceptions {
	bool are_looked_up;
	struct error missing[DMG_MAX_EXCEPTIONS]; /* empty where the function exists */
};

static inline void exceptions_forget_functions(struct exceptions *exceptions)
{
	exceptions->are_looked_up = false;
}

/* A new list of the exceptions in force, with their hits and whether they are active. */
json_object *exceptions_describe(struct exceptions *exceptions, const struct monitor *monitor,
				 const struct policy *policy);

#endif
