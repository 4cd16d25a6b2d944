/* SPDX-License-Identifier: GPL-2.0 */
/* The state machine. Map: records what a table holds, and checks it. */
#ifndef DMG_CORE_TRACK_H
#define DMG_CORE_TRACK_H

#include "respond/violation.h"
#include "check/stale.h"

/* Adds work->record, a mapping of a page that must not be mapped, to the finding. */
GLOBAL_FUNC int add_map_violation(struct scratch *scratch, u32 result, u32 confirmed)
{
	if (!scratch)
		return 0;

	match_policy_on_map(scratch);
	if (take_exception(scratch))
		return 0;

	bool first = !scratch->violation.pages;

	violation_open(scratch, &scratch->mapping, DMG_MAP_AFTER_FREE, scratch->can_hold);
	if (first) {
		scratch->violation.page_state = (u8)result;
		violation_set_lenience(&scratch->violation, result_lenience(result));
		violation_add_history(&scratch->violation);
		if ((u8)result == DMG_PAGE_POOLED || (u8)result == DMG_PAGE_OTHER_CLIENT)
			scratch->violation.profile = pool_of(meta_read(scratch->mapping.pfn));
	} else {
		scratch->violation.pages++;
	}
	return violation_add_holder(scratch, confirmed);
}

/* Whether the gate is to refuse work->record. */
INLINE bool map_is_refused(struct scratch *scratch, u32 result)
{
	if (!result_refuses(result))
		return false;
	match_policy_on_map(scratch);
	return !is_excepted(scratch);
}

/* A refused map leaves nothing to contain. */
INLINE void add_refused_map_violation(struct scratch *scratch, u32 result)
{
	scratch->can_hold = true;
	scratch->refused = true;
	add_map_violation(scratch, result, true);
}

/*
 * Rule: an entry that is in the table must not lead to a freed page. The probe flag dies with the
 * record, so it proves that one and the same mapping stood while the page was looked at. A known
 * verdict is what a claim saw before the entry was made.
 */
GLOBAL_FUNC int verify_mapping(struct scratch *scratch, u64 space, u64 address, u64 pfn, u32 known)
{
	if (!scratch || !mapping_get(space, address, &scratch->mapping) ||
	    scratch->mapping.pfn != pfn || !mapping_flag(&scratch->mapping, 0, MAPPING_PROBED))
		return 0;

	u32 found = known ?:
			    make_result(page_state(pfn, meta_read(pfn), scratch->mapping.domain),
					mapping_lenience(&scratch->mapping));

	if (found == DMG_PAGE_LIVE || mapping_is_ownerless(&scratch->mapping))
		return 0;

	int status = mapping_pte_status(&scratch->mapping);

	if (status < PTE_UNREADABLE)
		return 0;
	match_policy_on_map(scratch);
	if (mapping_flag(&scratch->mapping, MAPPING_PROBED, matched_flags(scratch)))
		add_map_violation(scratch, found, status == PTE_PRESENT);
	return 0;
}

INLINE bool page_looks_live(u64 pfn, u32 domain)
{
	return page_state(pfn, meta_read(pfn), domain) == DMG_PAGE_LIVE;
}

/* Whether page i of the run is RAM, and when settling a claim, the page that was asked for. */
GLOBAL_FUNC u32 run_page_is_wanted(struct scratch *scratch, u32 index)
{
	if (!scratch)
		return false;

	u64 i = index_below(index, DMG_CHUNK_PAGES);
	const struct dmg_mapping *requested = &scratch->pending.mapping;
	u64 offset = (scratch->run.address + (i << PAGE_SHIFT) - requested->address) >> PAGE_SHIFT;

	if (scratch->cursor.committing && (scratch->run.pfns[i] != requested->pfn + offset ||
					   is_padding(&scratch->pending, scratch->run.pfns[i])))
		return false;
	return !meta_is_foreign(meta_read(scratch->run.pfns[i]));
}

/*
 * A copied or moved entry keeps the story of the original, and is not reported a second time.
 * Returns whether to go on: a user can have any number of entries beyond the share.
 */
GLOBAL_FUNC int copy_mapping(struct scratch *scratch, u32 index)
{
	if (!scratch)
		return 0;

	u64 i = index_below(index, DMG_CHUNK_PAGES);
	u64 address = scratch->run.address + (i << PAGE_SHIFT) + scratch->cursor.source_offset;
	struct dmg_mapping *source = &scratch->mapping;
	bool found = mapping_get(scratch->cursor.source_space, address, source) &&
		     source->pfn == scratch->run.pfns[i];

	scratch->origin.stack = found ? source->stack : 0;
	scratch->origin.device = found ? source->device : 0;
	scratch->origin.flags = found ? source->flags : 0;
	return mappings_put(scratch, 1U << i, false) ||
	       account_has_room(account_for(scratch->origin.uid), settings.space_cost + 1);
}

/* A device table cannot be walked in general, so its entries are taken from the claim. */
INLINE u64 run_from_pending_map(struct scratch *scratch)
{
	const struct dmg_mapping *requested = &scratch->pending.mapping;
	struct run *run = &scratch->run;

	run->address = chunk_start(scratch->cursor.next);

	u64 first = requested->pfn + ((s64)(run->address - requested->address) >> PAGE_SHIFT);

	for (u32 i = 0; i < DMG_CHUNK_PAGES; i++)
		run->pfns[i] = first + i;
	run->raw = ~0U;
	return run->address + CHUNK_BYTES;
}

/* Reads the next run. Returns the pages of it that need a record. */
GLOBAL_FUNC u32 next_wanted_pages(struct scratch *scratch)
{
	if (!scratch)
		return 0;

	struct cursor *cursor = &scratch->cursor;
	u64 at = cursor->next;
	u32 wanted = 0;

	if (scratch->origin.domain == DMG_DOMAIN_CPU)
		cursor->next =
			read_run(&scratch->run, scratch->origin.space, at, cursor->huge_is_raw);
	else
		cursor->next = run_from_pending_map(scratch);
	if (cursor->next <= at)
		cursor->next = ~0ULL;

	u32 raw = barrier_val(scratch->run.raw &
			      pages_within(scratch->run.address, cursor->start, cursor->end));

	for (u32 i = 0; i < DMG_CHUNK_PAGES && raw >> i; i++)
		if (raw >> i & 1)
			wanted |= run_page_is_wanted(scratch, i) << i;
	return wanted;
}

#define NOTHING_TO_VERIFY (~0U)

/* What is known against page i of the run, or NO_AUDIT if it is plainly live. */
GLOBAL_FUNC u32 check_run_page(struct scratch *scratch, u32 index)
{
	if (!scratch)
		return NOTHING_TO_VERIFY;

	u64 pfn = scratch->run.pfns[index_below(index, DMG_CHUNK_PAGES)];
	u64 meta = meta_read(pfn);

	if (scratch->cursor.committing && scratch->pending.offender == pfn + 1)
		return scratch->pending.offender_result;
	if (page_state(pfn, meta, scratch->origin.domain) != DMG_PAGE_LIVE)
		return DMG_PAGE_LIVE;
	/* A copy, or an entry older than the monitor, uses no reference of a driver's. */
	if (!scratch->origin.stack || scratch->cursor.source_space)
		return NOTHING_TO_VERIFY;
	return check_tags(pfn, meta, &scratch->origin) ?: NOTHING_TO_VERIFY;
}

GLOBAL_FUNC int track_step(struct scratch *scratch)
{
	if (!scratch || scratch->cursor.next >= scratch->cursor.end)
		return LOOP_STOP;

	u32 wanted = next_wanted_pages(scratch);

	if (!wanted)
		return LOOP_ON;

	/* A claim that found every page live has made the checks already. */
	bool clean = scratch->cursor.committing && !scratch->pending.offender;

	if (!scratch->cursor.source_space)
		mappings_put(scratch, wanted, clean);
	if (clean)
		return LOOP_ON;

	for (u32 i = 0; i < DMG_CHUNK_PAGES && wanted >> i; i++) {
		if (!(wanted >> i & 1))
			continue;
		if (scratch->cursor.source_space && !copy_mapping(scratch, i))
			return LOOP_STOP;

		u32 known = check_run_page(scratch, i);

		if (known != NOTHING_TO_VERIFY)
			verify_mapping(scratch, scratch->origin.space,
				       scratch->run.address + ((u64)i << PAGE_SHIFT),
				       scratch->run.pfns[i], known);
	}
	return LOOP_ON;
}

static long track_callback(u32 iter, struct loop *loop)
{
	return stop_if(track_step(loop->scratch));
}

/* A fork also passes the ordinary memory between raw mappings, of which there can be any amount. */
#define MIN_COPY_STEPS (1U << 18)

/* Map: records the raw entries under work->cursor as mappings like work->origin. */
INLINE void core_track(struct scratch *scratch)
{
	struct loop loop = { scratch };
	u64 copy_steps = min_u64(max_u64(settings.chunk_capacity, MIN_COPY_STEPS), MAX_LOOPS);

	bpf_loop(scratch->cursor.source_space ? copy_steps : MAX_LOOPS, track_callback, &loop, 0);
	if (scratch->cursor.next < scratch->cursor.end)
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
