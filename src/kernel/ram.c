// SPDX-License-Identifier: GPL-2.0
#include "kernel/ram.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "base/util.h"

/* In pages. Each span adds a test to the free path, which a smaller hole is not worth. */
#define MIN_SKIPPED_HOLE 32768

static int add_range(struct ram *ram, uint64_t start, uint64_t end)
{
	if (start >= end)
		return 0;
	if (end >> DMG_PFN_BITS)
		return -ERANGE;
	if (ram->count && ram->ranges[ram->count - 1].end == start)
		ram->ranges[ram->count - 1].end = end;
	else if (ram->count == RAM_MAX_RANGES)
		return -E2BIG;
	else
		ram->ranges[ram->count++] = (struct pfn_range){ start, end };
	ram->pages += end - start;
	return 0;
}

/* /proc/iomem lists a child after its parent, so the part to cut lies in the last range. */
static int cut_range(struct ram *ram, uint64_t start, uint64_t end)
{
	if (!ram->count)
		return 0;

	struct pfn_range last = ram->ranges[ram->count - 1];

	if (start >= last.end || end <= last.start)
		return 0;
	ram->count--;
	ram->pages -= last.end - last.start;
	return add_range(ram, last.start, start) ?: add_range(ram, end, last.end);
}

int ram_read(FILE *iomem, unsigned int page_shift, struct ram *ram)
{
	const uint64_t page_size = 1ULL << page_shift;
	uint64_t image_start = 0;
	char line[256];
	int err = 0;

	ram->count = 0;
	ram->pages = 0;
	while (!err && fgets(line, sizeof(line), iomem)) {
		char *rest;
		uint64_t start = strtoull(line, &rest, 16);

		if (*rest != '-')
			continue;

		uint64_t end = strtoull(rest + 1, &rest, 16) + 1;

		if (strstr(rest, " : System RAM") == rest)
			err = add_range(ram, (start + page_size - 1) >> page_shift,
					end >> page_shift);
		if (strstr(rest, " : Kernel ") != rest)
			continue;
		/*
		 * Also cut the gaps between the parts of the image: they hold the vDSO's data,
		 * which every process maps.
		 */
		image_start = image_start ?: start >> page_shift;
		err = cut_range(ram, image_start, (end + page_size - 1) >> page_shift);
	}
	return err ?: ram->count ? 0 : -EPERM;
}

static uint64_t hole_before(const struct ram *ram, size_t index)
{
	return ram->ranges[index].start - ram->ranges[index - 1].end;
}

static bool starts_a_span(const struct ram *ram, size_t index)
{
	size_t larger = 0;

	if (hole_before(ram, index) < MIN_SKIPPED_HOLE)
		return false;
	for (size_t other = 1; other < ram->count; other++)
		larger += hole_before(ram, other) > hole_before(ram, index) ||
			  (hole_before(ram, other) == hole_before(ram, index) && other < index);
	return larger < DMG_MAX_SPANS - 1;
}

uint64_t ram_plan_spans(const struct ram *ram, struct dmg_span spans[DMG_MAX_SPANS])
{
	struct dmg_span *span = spans;

	memset(spans, 0, DMG_MAX_SPANS * sizeof(*spans));
	if (ram->ranges[0].start >= MIN_SKIPPED_HOLE)
		span->first_group = ram->ranges[0].start / DMG_GROUP_PAGES;
	for (size_t i = 0; i < ram->count; i++) {
		if (i && starts_a_span(ram, i)) {
			span[1].first_index = span->first_index + span->groups;
			span++;
			span->first_group = ram->ranges[i].start / DMG_GROUP_PAGES;
		}
		span->groups = (ram->ranges[i].end + DMG_GROUP_PAGES - 1) / DMG_GROUP_PAGES -
			       span->first_group;
	}
	return span->first_index + span->groups;
}

struct pfn_range ram_next_hole(const struct ram *ram, const struct dmg_span *span, uint64_t from)
{
	uint64_t first = span->first_group * DMG_GROUP_PAGES;
	struct pfn_range hole = { from > first ? from : first,
				  first + span->groups * DMG_GROUP_PAGES };

	for (size_t i = 0; i < ram->count; i++) {
		if (ram->ranges[i].start > hole.start) {
			if (ram->ranges[i].start < hole.end)
				hole.end = ram->ranges[i].start;
			break;
		}
		if (ram->ranges[i].end > hole.start)
			hole.start = ram->ranges[i].end;
	}
	if (hole.start > hole.end)
		hole.start = hole.end;
	return hole;
}
