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
	uint64_t signature;   /* finer: adds the guilty function's callers, and the mapper */
};

struct site stack_site(const struct dmg_frame *frame);

/* Skips the innermost frames, which belong to the monitor and the tracing code. */
struct stack stack_without_tracing(const struct dmg_frame *frames, size_t depth);

/* A hook on a function's return adds its trampoline to the stack, and the function once more. */
bool stack_frame_is_a_hooks(struct stack stack, size_t index);

/*
 * Returns the callers of the outermost frame that matches, or the whole stack if none does. This
 * skips a driver's pool and table functions, which like the kernel's only do as their caller says.
 */
struct stack stack_past(struct stack stack, bool (*is_passed)(const struct site *, const void *),
			const void *context);

/* For a free to the page allocator, which has the innermost frame whatever its name. */
struct stack stack_past_allocator(struct stack stack);

/* Whether it is the allocator's or tracing code. `module` is an exception's, and may be "". */
bool is_on_every_stack(const char *function, const char *module);

/* `device_module` is that of the driver whose device had the mapping, or "". */
struct blame stack_blame(const char *kind, const char *domain, struct stack free, struct stack map,
			 const char *device_module);

/* A fingerprint goes on from this with the guilty function and its module. */
uint64_t fingerprint_seed(const char *kind, const char *domain);

#endif
