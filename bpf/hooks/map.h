/* SPDX-License-Identifier: GPL-2.0 */
/* The entry and the return of a map call, as the hooks of every map function see them. */
#ifndef DMG_HOOKS_MAP_H
#define DMG_HOOKS_MAP_H

#include "core/map.h"
#include "hooks/hook.h"

INLINE struct map_arguments map_call_of(const struct hit *hit, u32 function, u64 target,
					u64 address, u64 pfn, u64 bytes)
{
	return (struct map_arguments){ function, target,	  page_start(address),
				       pfn,	 pages_in(bytes), address_of(hit->ctx) };
}

INLINE void map_entered(const struct hit *hit, struct map_arguments arguments)
{
	u32 index = call_begin(&arguments);
	struct map_call *call = call_at(index);

	if (index == CALL_OVERFLOWED)
		count_lost_call(OPERATION_MAP, false);
	if (!call)
		return;
	call_take_stack(call, hit->ctx, hit->probed ? unstacked_caller((void *)hit->ctx) : 0);
	if (arguments.function == DMG_MAP_IOMMU && !mark_pages(call, call->pages))
		return;

	SCRATCH_FOR(scratch, OPERATION_MAP);

	if (!scratch)
		return;
	scratch->call = index;
	call_core(hit, scratch, OPERATION_MAP);
}

/* A call whose entry was skipped may have slept through the walk that was to make up for it. */
GLOBAL_FUNC int unseen_call_returned(const struct map_arguments *arguments, u32 entry_hook)
{
	if (arguments && !call_needs_no_marks(arguments) && hook_losses(entry_hook))
		count_lost_call(OPERATION_MAP, false);
	return 0;
}

/* Nothing depends on this: without it the call is ended later, by its task's next or by a walk. */
INLINE void map_returned(const struct hit *hit, enum dmg_hook entry_hook,
			 struct map_arguments arguments, bool failed)
{
	u32 index = own_call(&arguments, ANY_PROGRESS);
	struct map_call *call = call_at(index);

	if (!call && !failed)
		unseen_call_returned(&arguments, entry_hook);
	if (!call || !call_take(call, READ_ONCE(call->state)))
		return;
	if (!failed && !call_has_violation(call)) {
		call_close(call);
		return;
	}

	SCRATCH_FOR(scratch, OPERATION_MAP_END);

	if (scratch) {
		scratch->call = index;
		scratch->result = failed ? CALL_FAILED : CALL_SUCCEEDED;
	}
	if (!scratch || !call_core(hit, scratch, OPERATION_MAP_END))
		call_put_back(call);
}

#endif
