/* SPDX-License-Identifier: GPL-2.0 */
/* Parses a stack frame as the alert log spells it: "function+0x4c/0xa0 [module]". */
#ifndef DMG_ALERT_FRAME_H
#define DMG_ALERT_FRAME_H

#include <stdbool.h>
#include <stdint.h>

#define KERNEL_MODULE "kernel"
#define STACK_COUNT   3

/* Where an alert keeps its stacks, in the order of a page's life. */
extern const char *const stack_paths[STACK_COUNT];

struct frame {
	char symbol[128];
	char module[64];
	uint64_t offset; /* of the return address */
	uint64_t size;	 /* from the symbol to the next one */
};

/* Fails for a frame without a symbol, and for one that was cut short. */
bool frame_parse(const char *text, struct frame *frame);

bool frame_is_of(const char *text, const char *function);

#endif
