/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The state machine: tables that only a profile knows.
 *
 * Rule: a map makes its records at entry, then checks its pages, so that it or a free sees the
 * other. At exit it drops the records of what it did not map. The record of another page at the
 * same address stays until then, since its entry may.
 */
#ifndef DMG_PROFILE_GPU_H
#define DMG_PROFILE_GPU_H

#include "core/free.h"
#include "core/unmap.h"
#include "profile/driver_call.h"

INLINE u64 address_of_page(const struct call *call, u64 index)
{
	return call->origin.address + (index << PAGE_SHIFT);
}

/* A free that saw the record first has reported it, and in block mode holds the page. */
VERIFIED_ALONE int check_gpu_page(struct work *work, struct call *call, u64 address, u64 pfn)
{
	if (!work || !call)
		return 0;

	u32 verdict = map_verdict(pfn, word_read(pfn), &call->origin);

	if (!verdict ||
	    (record_get(call->origin.space, address, &work->record) && work->record.pfn == pfn &&
	     !record_flag(&work->record, 0, RECORD_REPORTED)))
		return 0;
	if (!call->offenders++ || (verdict_refuses(verdict) && !verdict_refuses(call->verdict))) {
		call->offender = (address - call->origin.address) >> PAGE_SHIFT;
		call->offender_pfn = pfn;
		call->verdict = verdict;
	}
	return 0;
}

/* Records the pages that have been gathered in work->run. */
INLINE void flush_gpu_run(struct work *work, struct call *call)
{
	u32 chosen = opaque(call->chosen);

	if (!chosen)
		return;
	call->chosen = 0;
	work->origin = call->origin;
	records_put(work, chosen, true);
	for (u32 i = 0; i < DMG_CHUNK_PAGES && chosen >> i; i++)
		if (chosen >> i & 1)
			check_gpu_page(work, call, work->run.address + ((u64)i << PAGE_SHIFT),
				       work->run.pfns[i]);
}

INLINE bool was_mapped_before(const struct call *call, u64 index)
{
	return call->repeats && index >= call->first_repeat && index <= call->last_repeat;
}

/* If not, undoing the call leaves records of entries that were never made. */
INLINE bool repeats_are_adjacent(const struct call *call)
{
	return !call->repeats || call->last_repeat - call->first_repeat < call->repeats;
}

INLINE int map_gpu_page(struct work *work, struct call *call, u64 pfn)
{
	u64 index = call->source.done - 1;
	u64 address = address_of_page(call, index);
	bool found = record_get(call->origin.space, address, &work->record);
	bool is_ours = found && work->record.pfn == pfn;

	if (call->pass == PASS_UNDO) {
		if (is_ours && index >= call->kept && !was_mapped_before(call, index))
			record_retract(&work->record);
		return 0;
	}
	if (call->pass == PASS_DISPLACE && (is_ours || index >= call->kept))
		return 0;
	if (call->pass == PASS_RECORD && is_ours) {
		if (!call->repeats++)
			call->first_repeat = index;
		call->last_repeat = index;
	}
	if (call->pass == PASS_RECORD && found && !is_ours) {
		call->displaces = true;
		/* The gate has no later chance. */
		return call->gated ? check_gpu_page(work, call, address, pfn) : 0;
	}
	if (word_is_foreign(word_read(pfn)))
		return found && record_retract(&work->record);
	if (chunk_start(address) != work->run.address)
		flush_gpu_run(work, call);
	work->run.address = chunk_start(address);
	work->run.pfns[slot_index(address)] = pfn;
	call->chosen |= 1U << slot_index(address);
	return 0;
}

VERIFIED_ALONE int visit_gpu_page(struct work *work, struct call *call)
{
	if (!work || !call || pass_is_over(call))
		return LOOP_STOP;
	map_gpu_page(work, call, next_frame_of(call));
	return LOOP_ON;
}

INLINE void prepare_gpu_map(struct call *call)
{
	call->origin.space = space_of_call(call);
	call->origin.address = page_start(variable(call, DMG_VAR_ADDRESS));
	call->origin.stack = call->stack;
	describe_device_request(&call->origin, DMG_DOMAIN_GPU);
	note_new_mapping(call->origin.space);
	call->pass = PASS_RECORD;
}

INLINE void recall_offender(struct work *work, const struct call *call)
{
	work->record = call->origin;
	work->record.address = address_of_page(call, call->offender);
	work->record.pfn = call->offender_pfn;
}

VERIFIED_ALONE int report_gpu_map(struct work *work, struct call *call)
{
	if (!work || !call || !call->offenders)
		return 0;
	recall_offender(work, call);
	if (call->refused)
		accuse_refused_mapper(work, call->verdict);
	else
		accuse_mapper(work, call->verdict, false);
	if (work->finding.pages)
		work->finding.pages = call->offenders;
	report(&work->finding);
	return 0;
}

/* Returns how many records went. */
INLINE u64 forget_gpu_range(struct work *work, u64 space, u64 start, u64 end)
{
	work->origin.space = space;
	cursor_set(work, start, end);
	core_unmap(work);
	return work->cursor.dropped;
}

INLINE u64 end_gpu_space(struct work *work, u64 space)
{
	u64 dropped = work ? forget_gpu_range(work, space, 0, ~0ULL) : 0;

	space_destroy(space);
	return dropped;
}

static long unmark_held_pages(void *map, u64 *key, struct chunk *chunk, u64 *profile)
{
	for (u32 i = 0; profile_of_space(chunk->space) == *profile && i < DMG_CHUNK_PAGES; i++) {
		u64 entry = READ_ONCE(chunk->slots[i].entry);

		if (entry)
			word_change(entry_pfn(entry), WORD_HELD, 0);
	}
	return LOOP_ON;
}

/* Before a profile's records are dropped unproved: a held page without its mark is never released.
 */
INLINE void keep_held_pages(u64 profile)
{
	for_each_element(&chunks, unmark_held_pages, &profile);
	for_each_element(&reserve_chunks, unmark_held_pages, &profile);
}

VERIFIED_ALONE int move_gpu_record(struct work *work, u32 index, u32 profile, u64 to)
{
	u64 i = index_below(index, TRAIL_LENGTH);

	if (!work || !record_get(work->trail.spaces[i], work->trail.addresses[i], &work->origin) ||
	    work->origin.domain != DMG_DOMAIN_GPU ||
	    profile_of_space(work->origin.space) != profile)
		return 0;
	if (word_is_foreign(word_read(to)))
		return record_retract(&work->origin);
	work->run.address = chunk_start(work->origin.address);
	work->run.pfns[slot_index(work->origin.address)] = to;
	records_put(work, 1U << slot_index(work->origin.address), true);
	return 0;
}

/* Move: the profile's entries that led to one page now lead to another. */
VERIFIED_ALONE int move_gpu_page(struct work *work, u32 profile, u64 from, u64 to)
{
	u64 word = word_read(from);

	if (!work || !(word & WORD_RECORDS))
		return 0;
	work->judgement =
		(struct judgement){ .first_pfn = from, .pfn = from, .pages = 1, .surveying = true };
	if (!judge_records(work, word))
		judge_rest_of_block(work);
	for (u32 i = 0; i < TRAIL_LENGTH && i < work->trail.length; i++)
		move_gpu_record(work, i, profile, to);
	return 0;
}

#endif
