/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Answers the gate's questions, which in block mode stand in for the free and map entry hooks.
 * This program has a copy of the core to itself, since a question must never go unanswered.
 */
#ifndef DMG_HOOKS_GATE_H
#define DMG_HOOKS_GATE_H

#include "core/free.h"
#include "core/map_call.h"

/* The verifier forgets what this pointer is once it is spilled, so it is fetched for each use. */
#define QUESTION ((struct dmg_question *)READ_ONCE(ctx[0]))

/* The gate has looked at the kernel's own counts, which cost it less to read. */
VERIFIED_ALONE u32 screen_entry(u64 block)
{
	return screen_block(block & ((1ULL << DMG_GATE_ORDER_SHIFT) - 1),
			    block >> DMG_GATE_ORDER_SHIFT);
}

static long hold_callback(u32 round, u64 *pfn)
{
	word_change(*pfn + round, 0, WORD_HELD);
	return LOOP_ON;
}

static long unhold_callback(u32 round, u64 *pfn)
{
	word_change(*pfn + round, WORD_HELD, 0);
	return LOOP_ON;
}

INLINE enum dmg_answer judge_free(void *ctx, u64 pfn, u32 order)
{
	SCOPED_WORK(work);

	/* Holding is safe, and an innocent block is soon released. */
	if (!work)
		return kernel_counts_a_mapping(pfn, order) ? DMG_ANSWER_KEEP : DMG_ANSWER_HOLD;
	prepare_free(work, ctx, pfn, order);
	work->can_hold = true;

	enum dmg_answer answer = core_free(work);

	report(&work->finding);
	return answer;
}

INLINE enum dmg_answer answer_free(void *ctx, u64 pfn, u32 order)
{
	if (!block_is_suspect(pfn, order) || !READ_ONCE(state.live))
		return DMG_ANSWER_YES;

	enum dmg_answer answer = judge_free(ctx, pfn, order);

	if (answer == DMG_ANSWER_YES)
		return answer;
	count(DMG_COUNT_FREES_REFUSED, 1);
	if (answer == DMG_ANSWER_NO)
		return answer;
	bpf_loop(1U << order, hold_callback, &pfn, 0);
	if (answer == DMG_ANSWER_KEEP)
		ordered_add(&state.kept_pages, 1ULL << order);
	else
		ordered_add(&state.held_pages, 1ULL << order);
	return answer;
}

/* A page without the mark was held by an earlier monitor, whose records of it are lost. */
INLINE bool page_must_stay(u64 pfn)
{
	return (word_read(pfn) & (WORD_MAPPED | WORD_HELD)) != WORD_HELD;
}

static long find_staying_page(u32 round, u64 *pfn)
{
	return page_must_stay(*pfn + round) ? LOOP_STOP : LOOP_ON;
}

VERIFIED_ALONE int answer_release(u64 pfn, u32 order, u32 leaving)
{
	u64 pages = 1ULL << order;

	if (page_must_stay(pfn + bpf_loop(pages, find_staying_page, &pfn, 0) - 1))
		return DMG_ANSWER_NO;
	if (!leaving)
		return DMG_ANSWER_YES;
	bpf_loop(pages, unhold_callback, &pfn, 0);

	u64 left = ordered_add(&state.held_pages, -pages) - pages + READ_ONCE(state.kept_pages);

	if (left <= policy()->quarantine_limit / 2 && READ_ONCE(state.over_limit))
		ring_bell(DMG_BELL_QUARANTINE);
	return DMG_ANSWER_YES;
}

/* What the policy lets pass is reported at the exit of its call. */
INLINE bool refuse_map(void *ctx, const struct claim *claim)
{
	SCOPED_WORK(work);

	if (!work)
		return true;
	work->record = claim->mapping;
	work->record.pfn = claim->offender - 1;
	work->record.address += (work->record.pfn - claim->mapping.pfn) << PAGE_SHIFT;
	work->record.stack = remember_stack(ctx, false);
	if (!map_is_refused(work, claim->offender_verdict))
		return false;
	accuse_refused_mapper(work, claim->offender_verdict);
	report(&work->finding);
	return true;
}

INLINE enum dmg_answer answer_insertion(u64 *ctx)
{
	if (!page_may_be_stale(QUESTION->map.pfn))
		return DMG_ANSWER_YES;

	SCOPED_WORK(work);

	if (!work)
		return DMG_ANSWER_YES;
	work->map_call.target = QUESTION->map.target;
	work->map_call.address = page_start(QUESTION->map.address);
	work->map_call.pfn = QUESTION->map.pfn;
	work->verdict = insertion_verdict(work);
	if (!work->verdict)
		return DMG_ANSWER_YES;
	work->stack = remember_stack(ctx, false);
	work->record.stack = work->stack;
	work->refused = map_is_refused(work, work->verdict);
	work->can_hold = work->refused;
	core_insert(work);
	report(&work->finding);
	count(DMG_COUNT_MAPS_REFUSED, work->refused);
	return work->refused ? DMG_ANSWER_NO : DMG_ANSWER_YES;
}

INLINE enum dmg_answer answer_map(u64 *ctx)
{
	u32 function = QUESTION->map.function;
	u64 space = map_space(function, QUESTION->map.target);
	u64 address = page_start(QUESTION->map.address);

	if (!QUESTION->map.slice_start && !request_map(function, QUESTION->map.target, address,
						       QUESTION->map.pfn, QUESTION->map.pages))
		return DMG_ANSWER_YES;

	struct claim *claim = own_claim(space, address);

	if (!claim)
		return DMG_ANSWER_YES;
	if (!request_is_barred(&claim->mapping)) {
		claim_more_pages(claim, DMG_GATE_SLICE_PAGES);
		if (!verdict_refuses(claim->offender_verdict) || !refuse_map(ctx, claim))
			return claim->checked < claim->pages ? DMG_ANSWER_MORE : DMG_ANSWER_YES;
	}
	claim_close((u64)current_task(), space, address);
	count(DMG_COUNT_MAPS_REFUSED, 1);
	return DMG_ANSWER_NO;
}

/* A block with an order lies in no span, since the order stands above its frame number. */
INLINE void screen_batch(u64 *ctx)
{
	u32 blocks = QUESTION->screen.count;

	for (u32 i = 0; i < DMG_GATE_BATCH; i++) {
		if (i >= blocks)
			break;
		if (!page_is_plain(QUESTION->screen.blocks[i])) {
			u32 suspect = screen_entry(QUESTION->screen.blocks[i]);

			QUESTION->screen.suspects |= suspect << i;
		}
	}
}

SEC("raw_tp.w")
int gate_question(u64 *ctx)
{
	enum dmg_answer answer = DMG_ANSWER_YES;

	if (QUESTION->type == DMG_ASK_SCREEN)
		screen_batch(ctx);
	else if (QUESTION->answer) /* by the program that this one is about to replace */
		return 0;
	else if (QUESTION->type == DMG_ASK_FREE)
		answer = answer_free(ctx, QUESTION->block.pfn, QUESTION->block.order);
	else if (QUESTION->type != DMG_ASK_MAP)
		answer = answer_release(QUESTION->block.pfn, QUESTION->block.order,
					QUESTION->type == DMG_ASK_RELEASE);
	else if (READ_ONCE(state.live))
		answer = QUESTION->map.function == DMG_MAP_INSERT_PAGE ? answer_insertion(ctx) :
									 answer_map(ctx);
	QUESTION->answer = answer;
	return 0;
}

#endif
