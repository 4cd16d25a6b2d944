/* SPDX-License-Identifier: GPL-2.0 */
/* Which physical frames the page allocator owns, and how their page words are laid out. */
#ifndef DMG_KERNEL_RAM_H
#define DMG_KERNEL_RAM_H

#include <stdint.h>
#include <stdio.h>

#include "state.h"

#define RAM_MAX_RANGES 1024

/* Frames from start up to, and without, end. */
struct pfn_range {
	uint64_t start;
	uint64_t end;
};

struct ram {
	struct pfn_range ranges[RAM_MAX_RANGES]; /* rising, and without the kernel's image */
	size_t count;
	uint64_t pages;
};

/* Reads the format of /proc/iomem. Fails with -EPERM when the addresses are hidden. */
int ram_read(FILE *iomem, unsigned int page_shift, struct ram *ram);

/* Covers the RAM with spans that leave out the largest holes. Returns the groups in all spans. */
uint64_t ram_plan_spans(const struct ram *ram, struct dmg_span spans[DMG_MAX_SPANS]);

/* Finds the first frames at or after from that lie in the span and are no RAM. Empty at the end. */
struct pfn_range ram_next_hole(const struct ram *ram, const struct dmg_span *span, uint64_t from);

#endif
