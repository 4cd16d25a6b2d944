/* SPDX-License-Identifier: GPL-2.0 */
/* Rechecks the mappings after a loss, to make up for the unmaps and frees that no hook saw. */
#ifndef DMG_CORE_REVIEW_H
#define DMG_CORE_REVIEW_H

#include "core/track.h"
#include "core/unmap.h"

GLOBAL_FUNC int review_mapping(struct scratch *scratch, u64 space, u64 address)
{
	if (!scratch || !mapping_get(space, address, &scratch->mapping))
		return 0;
	/*
	 * An iova may be unmapped and mapped again meanwhile, so only a free drops its stale
	 * mapping.
	 */
	if (scratch->mapping.domain == DMG_DOMAIN_CPU &&
	    mapping_pte_status(&scratch->mapping) < PTE_IN_FLUX) {
		scratch->cursor.ask_table = true;
		return 0;
	}
	if (page_looks_live(scratch->mapping.pfn, scratch->mapping.domain))
		return 0;
	/*
	 * The free may be about to reach its hook, which gives a better alert. Wait for a second
	 * review.
	 */
	if (scratch->mapping.flags & MAPPING_PROBED)
		verify_mapping(scratch, space, address, scratch->mapping.pfn, DMG_PAGE_LIVE);
	else if (mapping_flag(&scratch->mapping, 0, MAPPING_PROBED))
		WRITE_ONCE(state.review_again, true);
	return 0;
}

/* Reviews the chunk at scratch->cursor: reports pages freed unseen, and drops stale mappings. */
INLINE void core_review(struct scratch *scratch)
{
	doubt_mappings_after_misses();
	for (u64 i = 0; i < DMG_CHUNK_PAGES; i++)
		review_mapping(scratch, scratch->origin.space,
			       scratch->cursor.start + (i << PAGE_SHIFT));
	if (scratch->cursor.ask_table) {
		core_unmap(scratch);
		count_drift(scratch->cursor.dropped);
	}
}

#endif
