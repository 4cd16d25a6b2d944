/* SPDX-License-Identifier: GPL-2.0 */
/* Adds a mapping for each raw PTE in a range, and checks it for map-after-free. */
#ifndef DMG_CORE_TRACK_H
#define DMG_CORE_TRACK_H

#include "respond/violation.h"
#include "check/stale.h"

/* Adds scratch->mapping, whose page must not be mapped, to the violation. */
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
		violation_set_report_only(&scratch->violation, result_report_only(result));
		violation_add_history(&scratch->violation);
		if ((u8)result == DMG_PAGE_POOLED || (u8)result == DMG_PAGE_OTHER_CLIENT)
			scratch->violation.profile = pool_of(meta_read(scratch->mapping.pfn));
	} else {
		scratch->violation.pages++;
	}
	return violation_add_holder(scratch, confirmed);
}

/* Whether the gate should refuse scratch->mapping. */
INLINE bool map_is_refused(struct scratch *scratch, u32 result)
{
	if (!result_refuses(result))
		return false;
	match_policy_on_map(scratch);
	return !is_excepted(scratch);
}

/* A refused call has mapped nothing, so no holder is killed. */
INLINE void add_refused_map_violation(struct scratch *scratch, u32 result)
{
	scratch->can_hold = true;
	scratch->refused = true;
	add_map_violation(scratch, result, true);
}

/*
 * Reports the mapping if its page must not be mapped and its PTE is there. `known` is the result of
 * an earlier check, or 0 to check the page now.
 *
 * The page and the PTE cannot be read at once. MAPPING_PROBED is set before both reads and vanishes
 * with the mapping, so finding it afterwards proves that the same mapping existed throughout.
 */
GLOBAL_FUNC int verify_mapping(struct scratch *scratch, u64 space, u64 address, u64 pfn, u32 known)
{
	if (!scratch || !mapping_get(space, address, &scratch->mapping) ||
	    scratch->mapping.pfn != pfn || !mapping_flag(&scratch->mapping, 0, MAPPING_PROBED))
		return 0;

	u32 found = known ?:
			    make_result(page_state(pfn, meta_read(pfn), scratch->mapping.domain),
					mapping_report_only(&scratch->mapping));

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

/* Whether this page of the run is RAM and, in a commit, the page that the call meant to map. */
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
 * A PTE that fork copied or mremap moved inherits the original's stack and flags, so it is not
 * reported twice. Returns whether to go on: once a user's share of the table is full, any number of
 * PTEs may still follow.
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

/* Not every device page table can be walked, so take the pfns from the call's arguments. */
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

/* Reads the next run. Returns a bit for each of its pages that needs a mapping. */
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

/*
 * Returns the `known` argument for verify_mapping() on this page of the run, or NOTHING_TO_VERIFY.
 */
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
	/* Owner tags check a driver's reference. A copied or adopted PTE did not come from one. */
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

	/* map_begin has checked these pages already, and found them all live. */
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

/* Bounds a fork, which also walks the ordinary memory between raw mappings, however large. */
#define MIN_COPY_STEPS (1U << 18)

/* Adds a mapping for each raw PTE under scratch->cursor, with the details in scratch->origin. */
INLINE void core_track(struct scratch *scratch)
{
	struct loop loop = { scratch };
	u64 copy_steps = min_u64(max_u64(settings.chunk_capacity, MIN_COPY_STEPS), MAX_LOOPS);

	bpf_loop(scratch->cursor.source_space ? copy_steps : MAX_LOOPS, track_callback, &loop, 0);
	if (scratch->cursor.next < scratch->cursor.end)
		count_loss(DMG_COUNT_TABLE_FULL);
}

/*
 * Starts a new occasion (see occasion_of()). Call it first, as a free may find a mapping at once.
 */
INLINE void note_new_mapping(u64 space_id)
{
	struct space *space = space_find(space_id);

	if (space)
		WRITE_ONCE(space->generation, bpf_get_prandom_u32());
}

#endif
