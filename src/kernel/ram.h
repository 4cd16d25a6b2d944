/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the pfns that the page allocator owns, and lays out their page metadata. */
#ifndef DMG_KERNEL_RAM_H
#define DMG_KERNEL_RAM_H

#include <stdint.h>
#include <stdio.h>

#include "state.h"

#define RAM_MAX_RANGES 1024

/* The pfns from start up to, but not including, end. */
struct pfn_range {
	uint64_t start;
	uint64_t end;
};

struct ram {
	struct pfn_range ranges[RAM_MAX_RANGES]; /* sorted, and without the kernel image */
	size_t count;
	uint64_t pages;
};

/* Reads the format of /proc/iomem. Fails with -EPERM when the addresses are hidden. */
int ram_read(FILE *iomem, unsigned int page_shift, struct ram *ram);

/*
 * Covers all RAM with spans that leave out the largest holes. Returns the total number of groups,
 * each of DMG_GROUP_PAGES pages.
 */
uint64_t ram_plan_spans(const struct ram *ram, struct dmg_span spans[DMG_MAX_SPANS]);

/* The span's first range at or after `from` that is not RAM. It is empty if there is none. */
struct pfn_range ram_next_hole(const struct ram *ram, const struct dmg_span *span, uint64_t from);

#endif
