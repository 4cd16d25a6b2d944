/* SPDX-License-Identifier: GPL-2.0 */
/* The state machine. Map: records what a table holds, and checks it. */
#ifndef DMG_CORE_TRACK_H
#define DMG_CORE_TRACK_H

#include "respond/violation.h"
#include "check/stale.h"

/* Adds work->record, a mapping of a page that must not be mapped, to the finding. */
VERIFIED_ALONE int accuse_mapper(struct work *work, u32 verdict, u32 confirmed)
{
	if (!work)
		return 0;

	rule_on_map(work);
	if (take_exception(work))
		return 0;

	bool first = !work->finding.pages;

	finding_open(work, &work->record, DMG_MAP_AFTER_FREE, work->can_hold);
	if (first) {
		work->finding.page_state = (u8)verdict;
		finding_excuse(&work->finding, verdict_lenience(verdict));
		tell_history(&work->finding);
		if ((u8)verdict == DMG_PAGE_POOLED || (u8)verdict == DMG_PAGE_OTHER_CLIENT)
			work->finding.profile = pool_of(word_read(work->record.pfn));
	} else {
		work->finding.pages++;
	}
	return finding_add_holder(work, confirmed);
}

/* Whether the gate is to refuse work->record. */
INLINE bool map_is_refused(struct work *work, u32 verdict)
{
	if (!verdict_refuses(verdict))
		return false;
	rule_on_map(work);
	return !is_waived(work);
}

/* A refused map leaves nothing to contain. */
INLINE void accuse_refused_mapper(struct work *work, u32 verdict)
{
	work->can_hold = true;
	work->refused = true;
	accuse_mapper(work, verdict, true);
}

/*
 * Rule: an entry that is in the table must not lead to a freed page. The probe flag dies with the
 * record, so it proves that one and the same mapping stood while the page was looked at. A known
 * verdict is what a claim saw before the entry was made.
 */
VERIFIED_ALONE int audit_record(struct work *work, u64 space, u64 address, u64 pfn, u32 known)
{
	if (!work || !record_get(space, address, &work->record) || work->record.pfn != pfn ||
	    !record_flag(&work->record, 0, RECORD_PROBED))
		return 0;

	u32 found = known ?:
			    verdict_with(page_state(pfn, word_read(pfn), work->record.domain),
					 record_lenience(&work->record));

	if (found == DMG_PAGE_LIVE || mapping_is_deserted(&work->record))
		return 0;

	int evidence = table_evidence(&work->record);

	if (evidence < ENTRY_UNREADABLE)
		return 0;
	rule_on_map(work);
	if (record_flag(&work->record, RECORD_PROBED, ruled_flags(work)))
		accuse_mapper(work, found, evidence == ENTRY_THERE);
	return 0;
}

INLINE bool page_looks_live(u64 pfn, u32 domain)
{
	return page_state(pfn, word_read(pfn), domain) == DMG_PAGE_LIVE;
}

/* Whether page i of the run is RAM, and when settling a claim, the page that was asked for. */
VERIFIED_ALONE u32 run_page_is_wanted(struct work *work, u32 index)
{
	if (!work)
		return false;

	u64 i = index_below(index, DMG_CHUNK_PAGES);
	const struct dmg_mapping *asked = &work->claim.mapping;
	u64 offset = (work->run.address + (i << PAGE_SHIFT) - asked->address) >> PAGE_SHIFT;

	if (work->cursor.settling && (work->run.pfns[i] != asked->pfn + offset ||
				      is_padding(&work->claim, work->run.pfns[i])))
		return false;
	return !word_is_foreign(word_read(work->run.pfns[i]));
}

/*
 * A copied or moved entry keeps the story of the original, and is not reported a second time.
 * Returns whether to go on: a user can have any number of entries beyond the share.
 */
VERIFIED_ALONE int copy_record(struct work *work, u32 index)
{
	if (!work)
		return 0;

	u64 i = index_below(index, DMG_CHUNK_PAGES);
	u64 address = work->run.address + (i << PAGE_SHIFT) + work->cursor.source_offset;
	struct dmg_mapping *source = &work->record;
	bool found = record_get(work->cursor.source_space, address, source) &&
		     source->pfn == work->run.pfns[i];

	work->origin.stack = found ? source->stack : 0;
	work->origin.device = found ? source->device : 0;
	work->origin.flags = found ? source->flags : 0;
	return records_put(work, 1U << i, false) ||
	       account_has_room(account_for(work->origin.uid), settings.space_cost + 1);
}

/* A device table cannot be walked in general, so its entries are taken from the claim. */
INLINE u64 run_from_claim(struct work *work)
{
	const struct dmg_mapping *asked = &work->claim.mapping;
	struct run *run = &work->run;

	run->address = chunk_start(work->cursor.next);

	u64 first = asked->pfn + ((s64)(run->address - asked->address) >> PAGE_SHIFT);

	for (u32 i = 0; i < DMG_CHUNK_PAGES; i++)
		run->pfns[i] = first + i;
	run->raw = ~0U;
	return run->address + CHUNK_BYTES;
}

/* Reads the next run. Returns the pages of it that need a record. */
VERIFIED_ALONE u32 next_wanted_pages(struct work *work)
{
	if (!work)
		return 0;

	struct cursor *cursor = &work->cursor;
	u64 at = cursor->next;
	u32 wanted = 0;

	if (work->origin.domain == DMG_DOMAIN_CPU)
		cursor->next = read_run(&work->run, work->origin.space, at, cursor->huge_is_raw);
	else
		cursor->next = run_from_claim(work);
	if (cursor->next <= at)
		cursor->next = ~0ULL;

	u32 raw =
		opaque(work->run.raw & pages_within(work->run.address, cursor->start, cursor->end));

	for (u32 i = 0; i < DMG_CHUNK_PAGES && raw >> i; i++)
		if (raw >> i & 1)
			wanted |= run_page_is_wanted(work, i) << i;
	return wanted;
}

#define NO_AUDIT (~0U)

/* What is known against page i of the run, or NO_AUDIT if it is plainly live. */
VERIFIED_ALONE u32 run_page_verdict(struct work *work, u32 index)
{
	if (!work)
		return NO_AUDIT;

	u64 pfn = work->run.pfns[index_below(index, DMG_CHUNK_PAGES)];
	u64 word = word_read(pfn);

	if (work->cursor.settling && work->claim.offender == pfn + 1)
		return work->claim.offender_verdict;
	if (page_state(pfn, word, work->origin.domain) != DMG_PAGE_LIVE)
		return DMG_PAGE_LIVE;
	/* A copy, or an entry older than the monitor, uses no reference of a driver's. */
	if (!work->origin.stack || work->cursor.source_space)
		return NO_AUDIT;
	return tag_verdict(pfn, word, &work->origin) ?: NO_AUDIT;
}

VERIFIED_ALONE int track_step(struct work *work)
{
	if (!work || work->cursor.next >= work->cursor.end)
		return LOOP_STOP;

	u32 wanted = next_wanted_pages(work);

	if (!wanted)
		return LOOP_ON;

	/* A claim that found every page live has made the checks already. */
	bool clean = work->cursor.settling && !work->claim.offender;

	if (!work->cursor.source_space)
		records_put(work, wanted, clean);
	if (clean)
		return LOOP_ON;

	for (u32 i = 0; i < DMG_CHUNK_PAGES && wanted >> i; i++) {
		if (!(wanted >> i & 1))
			continue;
		if (work->cursor.source_space && !copy_record(work, i))
			return LOOP_STOP;

		u32 known = run_page_verdict(work, i);

		if (known != NO_AUDIT)
			audit_record(work, work->origin.space,
				     work->run.address + ((u64)i << PAGE_SHIFT), work->run.pfns[i],
				     known);
	}
	return LOOP_ON;
}

static long track_callback(u32 round, struct loop *loop)
{
	return stop_if(track_step(loop->work));
}

/* A fork also passes the ordinary memory between raw mappings, of which there can be any amount. */
#define LEAST_COPY_STEPS (1U << 18)

/* Map: records the raw entries under work->cursor as mappings like work->origin. */
INLINE void core_track(struct work *work)
{
	struct loop loop = { work };
	u64 copy_steps = min_u64(max_u64(settings.chunk_capacity, LEAST_COPY_STEPS), MAX_LOOPS);

	bpf_loop(work->cursor.source_space ? copy_steps : MAX_LOOPS, track_callback, &loop, 0);
	if (work->cursor.next < work->cursor.end)
		count_loss(DMG_COUNT_TABLE_FULL);
}

/* Comes before the records, since a free may find them at once. */
INLINE void note_new_mapping(u64 space_id)
{
	struct space *space = space_find(space_id);

	if (space)
		WRITE_ONCE(space->generation, bpf_get_prandom_u32());
}

#endif
