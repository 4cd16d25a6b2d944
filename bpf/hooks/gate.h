/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Gives the verdicts on the gate's requests, which in block mode replace the free hook and the map
 * entry hooks. The program has its own copy of the core, since no request may be skipped.
 */
#ifndef DMG_HOOKS_GATE_H
#define DMG_HOOKS_GATE_H

#include "core/free.h"
#include "core/map_call.h"

/* The verifier forgets what this pointer is once it is spilled, so it is fetched for each use. */
#define REQUEST ((struct dmg_request *)READ_ONCE(ctx[0]))

/* Mapcounts are not read here: the gate has done that, which is cheaper in native code. */
GLOBAL_FUNC u32 screen_packed_block(u64 block)
{
	return screen_block(block & ((1ULL << DMG_GATE_ORDER_SHIFT) - 1),
			    block >> DMG_GATE_ORDER_SHIFT);
}

static long hold_callback(u32 iter, u64 *pfn)
{
	meta_change(*pfn + iter, 0, META_HELD);
	return LOOP_ON;
}

static long unhold_callback(u32 iter, u64 *pfn)
{
	meta_change(*pfn + iter, META_HELD, 0);
	return LOOP_ON;
}

INLINE enum dmg_verdict check_free(void *ctx, u64 pfn, u32 order)
{
	SCOPED_SCRATCH(scratch);

	/* Holding is safe, and a block that is not mapped is soon released. */
	if (!scratch)
		return has_ordinary_mapping(pfn, order) ? DMG_VERDICT_KEEP : DMG_VERDICT_HOLD;
	prepare_free(scratch, ctx, pfn, order);
	scratch->can_hold = true;

	enum dmg_verdict verdict = core_free(scratch);

	report(&scratch->violation);
	return verdict;
}

INLINE enum dmg_verdict decide_free(void *ctx, u64 pfn, u32 order)
{
	if (!block_is_suspect(pfn, order) || !READ_ONCE(state.live))
		return DMG_VERDICT_YES;

	enum dmg_verdict verdict = check_free(ctx, pfn, order);

	if (verdict == DMG_VERDICT_YES)
		return verdict;
	count(DMG_COUNT_FREES_REFUSED, 1);
	if (verdict == DMG_VERDICT_NO)
		return verdict;
	bpf_loop(1U << order, hold_callback, &pfn, 0);
	if (verdict == DMG_VERDICT_KEEP)
		atomic_fetch_add(&state.kept_pages, 1ULL << order);
	else
		atomic_fetch_add(&state.held_pages, 1ULL << order);
	return verdict;
}

/* A page without META_HELD was held by an earlier monitor, whose mappings of it are lost. */
INLINE bool page_must_stay(u64 pfn)
{
	return (meta_read(pfn) & (META_MAPPED | META_HELD)) != META_HELD;
}

static long find_staying_page(u32 iter, u64 *pfn)
{
	return page_must_stay(*pfn + iter) ? LOOP_STOP : LOOP_ON;
}

GLOBAL_FUNC int decide_release(u64 pfn, u32 order, u32 leaving)
{
	u64 pages = 1ULL << order;

	if (page_must_stay(pfn + bpf_loop(pages, find_staying_page, &pfn, 0) - 1))
		return DMG_VERDICT_NO;
	if (!leaving)
		return DMG_VERDICT_YES;
	bpf_loop(pages, unhold_callback, &pfn, 0);

	u64 left =
		atomic_fetch_add(&state.held_pages, -pages) - pages + READ_ONCE(state.kept_pages);

	if (left <= policy()->quarantine_limit / 2 && READ_ONCE(state.over_limit))
		wake_daemon(DMG_WAKEUP_QUARANTINE);
	return DMG_VERDICT_YES;
}

/* Returns whether to refuse. A violation that the policy lets pass is reported at the commit. */
INLINE bool refuse_map(void *ctx, const struct pending_map *pending)
{
	SCOPED_SCRATCH(scratch);

	if (!scratch)
		return true;
	scratch->mapping = pending->mapping;
	scratch->mapping.pfn = pending->offender - 1;
	scratch->mapping.address += (scratch->mapping.pfn - pending->mapping.pfn) << PAGE_SHIFT;
	scratch->mapping.stack = save_stack(ctx, false);
	if (!map_is_refused(scratch, pending->offender_result))
		return false;
	add_refused_map_violation(scratch, pending->offender_result);
	report(&scratch->violation);
	return true;
}

INLINE enum dmg_verdict decide_insertion(u64 *ctx)
{
	if (!page_may_be_stale(REQUEST->map.pfn))
		return DMG_VERDICT_YES;

	SCOPED_SCRATCH(scratch);

	if (!scratch)
		return DMG_VERDICT_YES;
	scratch->map_call.target = REQUEST->map.target;
	scratch->map_call.address = page_start(REQUEST->map.address);
	scratch->map_call.pfn = REQUEST->map.pfn;
	scratch->result = check_insertion(scratch);
	if (!scratch->result)
		return DMG_VERDICT_YES;
	scratch->stack = save_stack(ctx, false);
	scratch->mapping.stack = scratch->stack;
	scratch->refused = map_is_refused(scratch, scratch->result);
	scratch->can_hold = scratch->refused;
	core_insert(scratch);
	report(&scratch->violation);
	count(DMG_COUNT_MAPS_REFUSED, scratch->refused);
	return scratch->refused ? DMG_VERDICT_NO : DMG_VERDICT_YES;
}

INLINE enum dmg_verdict decide_map(u64 *ctx)
{
	u32 function = REQUEST->map.function;
	u64 space = map_space(function, REQUEST->map.target);
	u64 address = page_start(REQUEST->map.address);

	if (!REQUEST->map.slice_start && !begin_pending_map(function, REQUEST->map.target, address,
							    REQUEST->map.pfn, REQUEST->map.pages))
		return DMG_VERDICT_YES;

	struct pending_map *pending = own_pending_map(space, address);

	if (!pending)
		return DMG_VERDICT_YES;
	if (!mapping_is_denied(&pending->mapping)) {
		mark_more_pages(pending, DMG_GATE_SLICE_PAGES);
		if (!result_refuses(pending->offender_result) || !refuse_map(ctx, pending))
			return pending->checked < pending->pages ? DMG_VERDICT_MORE :
								   DMG_VERDICT_YES;
	}
	pending_map_close((u64)current_task(), space, address);
	count(DMG_COUNT_MAPS_REFUSED, 1);
	return DMG_VERDICT_NO;
}

/*
 * A block of order above 0 never takes the fast path: with the order bits set, it is no valid pfn.
 */
INLINE void screen_batch(u64 *ctx)
{
	u32 blocks = REQUEST->screen.count;

	for (u32 i = 0; i < DMG_GATE_BATCH; i++) {
		if (i >= blocks)
			break;
		if (!free_needs_no_check(REQUEST->screen.blocks[i])) {
			u32 suspect = screen_packed_block(REQUEST->screen.blocks[i]);

			REQUEST->screen.suspects |= suspect << i;
		}
	}
}

SEC("raw_tp.w")
int gate_question(u64 *ctx)
{
	enum dmg_verdict verdict = DMG_VERDICT_YES;

	if (REQUEST->type == DMG_REQUEST_SCREEN)
		screen_batch(ctx);
	else if (REQUEST->verdict) /* given by the instance that this one replaces */
		return 0;
	else if (REQUEST->type == DMG_REQUEST_FREE)
		verdict = decide_free(ctx, REQUEST->block.pfn, REQUEST->block.order);
	else if (REQUEST->type != DMG_REQUEST_MAP)
		verdict = decide_release(REQUEST->block.pfn, REQUEST->block.order,
					 REQUEST->type == DMG_REQUEST_RELEASE);
	else if (READ_ONCE(state.live))
		verdict = REQUEST->map.function == DMG_MAP_INSERT_PAGE ? decide_insertion(ctx) :
									 decide_map(ctx);
	REQUEST->verdict = verdict;
	return 0;
}

#endif
