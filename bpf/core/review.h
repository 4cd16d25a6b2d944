/* SPDX-License-Identifier: GPL-2.0 */
/* The state machine: makes up for events that no hook saw. */
#ifndef DMG_CORE_REVIEW_H
#define DMG_CORE_REVIEW_H

#include "core/track.h"
#include "core/unmap.h"

VERIFIED_ALONE int review_record(struct work *work, u64 space, u64 address)
{
	if (!work || !record_get(space, address, &work->record))
		return 0;
	/* A device address may be unmapped and mapped anew meanwhile, so only a free mends it. */
	if (work->record.domain == DMG_DOMAIN_CPU &&
	    table_evidence(&work->record) < ENTRY_IN_FLUX) {
		work->cursor.ask_table = true;
		return 0;
	}
	if (page_looks_live(work->record.pfn, work->record.domain))
		return 0;
	/* A free may be on its way to the hook, which knows more. So it takes a second review. */
	if (work->record.flags & RECORD_PROBED)
		audit_record(work, space, address, work->record.pfn, DMG_PAGE_LIVE);
	else if (record_flag(&work->record, 0, RECORD_PROBED))
		WRITE_ONCE(state.review_again, true);
	return 0;
}

/* For the chunk under work->cursor: finds pages that were freed unseen, and outdated records. */
INLINE void core_review(struct work *work)
{
	doubt_records_after_misses();
	for (u64 i = 0; i < DMG_CHUNK_PAGES; i++)
		review_record(work, work->origin.space, work->cursor.start + (i << PAGE_SHIFT));
	if (work->cursor.ask_table) {
		core_unmap(work);
		count_drift(work->cursor.dropped);
	}
}

#endif
