/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The state machine: a driver's own pool.
 *
 * Rule: a page that goes to the pool has no mapping. Its tag is set through a full barrier before
 * the word is read, as for any other free.
 */
#ifndef DMG_PROFILE_POOL_H
#define DMG_PROFILE_POOL_H

#include "core/free.h"
#include "profile/driver_call.h"

/* Each page whose records no key or trail leads to costs a scan of the table. */
#define SCANS_PER_CALL 32

/* A worker allocates and frees for the driver that the page's word names already. */
INLINE u64 with_known_driver(u64 bits, u64 word)
{
	return bits & ownership(0, DRIVER_SLOTS - 1, 0) || tenure_of(bits) == TENURE_LENT ?
		       bits :
		       bits | ownership(0, taker_of(word) ?: driver_of(word), 0);
}

INLINE void prepare_pool_call(struct call *call, enum dmg_rule_event event)
{
	u64 file = (u64)device_being_called();
	u32 driver = file ? enrol_driver(file) : 0;

	if (event == DMG_RULE_FREE)
		call->ownership = ownership(TENURE_POOLED, driver, call->profile);
	else if (driver && profile_flags(call) & DMG_PROFILE_PRIVATE)
		call->ownership = ownership_for_client(file, driver, call->profile);
	else
		call->ownership = ownership(TENURE_OWNED, driver, 0);
	call->pass = event == DMG_RULE_FREE ? PASS_POOL : PASS_LEND;
}

INLINE void lend_page(struct call *call, u64 pfn, u64 word)
{
	set_ownership(pfn, with_known_driver(call->ownership, word));
	note_history(pfn, call->stack, false);
}

INLINE enum dmg_answer judge_pool_page(struct work *work, struct call *call, u64 pfn)
{
	if (!call->checked)
		doubt_records_after_misses();
	call->checked = true;
	work->judgement = (struct judgement){
		.first_pfn = pfn,
		.pool = call->profile + 1,
		.keeps_dma = profile_flags(call) & DMG_PROFILE_KEEPS_DMA,
	};
	judge_page(work, pfn);
	/* A call that has been found at fault gets no benefit of the doubt. */
	if (work->judgement.unfinished && ++call->scans > SCANS_PER_CALL) {
		count_loss(DMG_COUNT_UNDECIDED);
		work->judgement.unfinished = 0;
		work->judgement.hold |= call->must_hold;
	}
	return answer_for_block(work);
}

INLINE void pool_page(struct work *work, struct call *call, u64 pfn, u64 word)
{
	/* The functions of a pool may call each other. */
	if (tenure_of(word) != TENURE_POOLED)
		note_history(pfn, call->stack, true);
	else if (work->unproved)
		return;
	word = set_ownership(pfn, with_known_driver(call->ownership, word));
	if (!(word & (WORD_MAPPED | WORD_HELD)) && !kernel_counts_a_mapping(pfn, 0))
		return;

	u64 pages_before = work->finding.pages;
	enum dmg_answer answer = judge_pool_page(work, call, pfn);

	/* One search for the holders of ordinary mappings is all that a call can afford. */
	if (answer == DMG_ANSWER_KEEP && !pages_before && !call->waives_ordinary)
		call->waives_ordinary = judge_ordinary_mapping(work, pfn, 0);
	else if (answer == DMG_ANSWER_KEEP && pages_before && work->finding.pages == pages_before)
		work->finding.pages++;
	if (answer == DMG_ANSWER_KEEP && call->waives_ordinary && !work->judgement.hold)
		return;
	call->must_hold |= answer != DMG_ANSWER_YES;
}

/*
 * After one put too many the only reference is a mapping's. After a stale free the page may be
 * anybody's, or in the quarantine already, and the fields that would link it are in use.
 */
INLINE bool quarantine_can_take(u64 page)
{
	s32 references = page_refcount(page);

	return page_head(page) == page && !page_is_compound_head(page) && !page_is_slab(page) &&
	       !(page_flags(page) & PAGE_FLAG(PG_lru)) &&
	       !BPF_CORE_READ((struct page *)page, mapping) && page_raw_mapcount(page) >= -1 &&
	       references > page_raw_mapcount(page) + 1 && references < DMG_GATE_REFERENCES / 2;
}

/* Where the call has holes only offenders are held, and otherwise all. Returns whether this is. */
INLINE bool hold_pool_page(struct work *work, struct call *call, u64 pfn)
{
	struct holding *holding = &call->holding;
	u64 page = page_of(pfn);

	holding->pfn = pfn;
	if (variable(call, DMG_VAR_HOLE_FITS)) {
		if (judge_pool_page(work, call, pfn) == DMG_ANSWER_YES)
			return false;
		holding->hole_at = place_of_element(&call->source, call->source.done - 1);
	}
	if (word_change(pfn, 0, WORD_HELD) & WORD_HELD)
		return true;
	holding->adopt = profile_flags(call) & DMG_PROFILE_PLAIN_PAGES && quarantine_can_take(page);
	if (holding->adopt)
		ordered_add(&state.held_pages, 1);
	else
		ordered_add(&state.kept_pages, 1);
	return true;
}

VERIFIED_ALONE int visit_pool_page(struct work *work, struct call *call)
{
	if (!work || !call || pass_is_over(call))
		return LOOP_STOP;

	u64 pfn = next_frame_of(call);
	u64 word = word_read(pfn);

	if (word_is_foreign(word))
		return LOOP_ON;
	if (call->pass == PASS_HOLD)
		return hold_pool_page(work, call, pfn) ? LOOP_STOP : LOOP_ON;
	if (call->pass == PASS_LEND)
		lend_page(call, pfn, word);
	else
		pool_page(work, call, pfn, word);
	return LOOP_ON;
}

#endif
