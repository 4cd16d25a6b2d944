// SPDX-License-Identifier: GPL-2.0
#include "audit/kernel_pages.h"

#include <errno.h>
#include <string.h>

#include "audit/progress.h"
#include "base/util.h"

static int by_frame(const void *left, const void *right)
{
	const struct dmg_occupant *a = left;
	const struct dmg_occupant *b = right;

	return (a->pfn > b->pfn) - (a->pfn < b->pfn);
}

static int list_kind(struct occupants *occupants, const struct inspector *inspector,
		     __u32 page_state)
{
	struct dmg_audit *shared = inspector->shared;
	int answer = DMG_AUDIT_MORE;

	shared->occupant = (struct dmg_occupant){ .page_state = page_state };
	while (answer == DMG_AUDIT_MORE) {
		struct dmg_occupant *grown = reallocarray(
			occupants->by_frame, power_of_two_from(occupants->count + DMG_AUDIT_BATCH),
			sizeof(*grown));

		if (!grown)
			return -ENOMEM;
		occupants->by_frame = grown;
		progress_show("Listing stacks, tables and pipes, %zu pages so far",
			      occupants->count);
		answer = inspector_call(inspector, DMG_AUDIT_OCCUPANTS);
		if (answer < 0)
			return answer;
		memcpy(grown + occupants->count, shared->occupants, shared->count * sizeof(*grown));
		occupants->count += shared->count;
	}
	return 0;
}

int occupants_list(struct occupants *occupants, const struct inspector *inspector)
{
	if (occupants->by_frame)
		return 0;

	int error = list_kind(occupants, inspector, DMG_PAGE_KERNEL_STACK);

	error = error ?: list_kind(occupants, inspector, DMG_PAGE_TABLE);
	error = error ?: list_kind(occupants, inspector, DMG_PAGE_PIPE);
	if (!error)
		qsort(occupants->by_frame, occupants->count, sizeof(*occupants->by_frame),
		      by_frame);
	return error;
}

const struct dmg_occupant *occupants_find(const struct occupants *occupants, __u64 pfn)
{
	return bsearch(&(struct dmg_occupant){ .pfn = pfn }, occupants->by_frame, occupants->count,
		       sizeof(*occupants->by_frame), by_frame);
}
