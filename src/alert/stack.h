/* SPDX-License-Identifier: GPL-2.0 */
/* Reads symbolized kernel stacks, and picks the function to blame. */
#ifndef DMG_ALERT_STACK_H
#define DMG_ALERT_STACK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "events.h"

/* A view of frames, innermost first. */
struct stack {
	const struct dmg_frame *frames;
	size_t depth;
};

/* A frame's function without the compiler's suffixes, and its module or "". */
struct site {
	char function[DMG_FRAME_TEXT];
	char module[DMG_FRAME_TEXT];
};

struct blame {
	struct site guilty; /* empty when there is no stack */
	struct site mapper;
	uint64_t fingerprint; /* the same for one bug on every host */
	uint64_t signature;   /* finer: also the way to the guilty function, and the mapper */
};

struct site stack_site(const struct dmg_frame *frame);

/* Leaves out the frames of the monitor itself. */
struct stack stack_without_tracing(const struct dmg_frame *frames, size_t depth);

/*
 * The stack below the outermost frame that matches, or all of it. The pool or table function of a
 * driver only does as its caller says, like those of the kernel.
 */
struct stack stack_past(struct stack stack, bool (*is_passed)(const struct site *, const void *),
			const void *context);

struct blame stack_blame(const char *kind, const char *domain, struct stack free, struct stack map);

#endif
