/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Drops the mappings of a range, after an unmap or at the end of a space.
 *
 * Invariant: a mapping is dropped only after its PTE has gone.
 */
#ifndef DMG_CORE_UNMAP_H
#define DMG_CORE_UNMAP_H

#include "check/page_tables.h"

GLOBAL_FUNC u32 drop_if_gone(struct scratch *scratch, struct chunk *chunk, u32 index, u64 token)
{
	if (!scratch)
		return false;

	u64 i = index_below(index, DMG_CHUNK_PAGES);
	u64 seen = scratch->seen_entries[i];

	if (!seen || (scratch->run.present >> i & 1 && scratch->run.pfns[i] == slot_pfn(seen)))
		return false;
	return slot_empty_if(chunk, i, seen, token);
}

/*
 * A fault may refill a PTE at any time. So read the slots first, then the page table, and drop only
 * the slots that have not changed since.
 */
GLOBAL_FUNC u32 forget_cpu_chunk(struct scratch *scratch, u32 table, u64 address, u32 chosen)
{
	if (!scratch)
		return 0;

	u64 mm = scratch->origin.space;
	struct chunk *chunk = chunk_find_pinned(table, mm, address);
	u64 token = mapping_token(chunk_key(mm, address));
	u32 dropped = 0;

	if (!chunk)
		return 0;
	for (u32 i = 0; i < DMG_CHUNK_PAGES; i++)
		scratch->seen_entries[i] = READ_ONCE(chunk->slots[i].entry);
	full_barrier(scratch);
	read_run(&scratch->run, mm, address, true);
	for (u32 i = 0; i < DMG_CHUNK_PAGES && chosen >> i; i++)
		if (chosen >> i & 1)
			dropped += drop_if_gone(scratch, chunk, i, token);
	count_unmapped(chunk, dropped);
	chunk_leave(chunk, table, dropped + 1);
	return dropped;
}

GLOBAL_FUNC int forget_chunk(struct scratch *scratch, u64 address)
{
	if (!scratch)
		return 0;

	struct cursor *cursor = &scratch->cursor;
	u32 chosen = barrier_val(pages_within(address, cursor->start, cursor->end));

	if (!chosen)
		return 0;
	if (!cursor->ask_table) {
		cursor->dropped += mappings_drop(scratch->origin.space, address, chosen);
		return 0;
	}
	cursor->dropped += forget_cpu_chunk(scratch, MAIN_TABLE, address, chosen);
	if (reserve_in_use())
		cursor->dropped += forget_cpu_chunk(scratch, RESERVE_TABLE, address, chosen);
	return 0;
}

static long forget_by_address(u32 iter, struct loop *loop)
{
	struct scratch *scratch = loop->scratch;

	forget_chunk(scratch, scratch->cursor.next + iter * CHUNK_BYTES);
	return LOOP_ON;
}

static long forget_by_scan(void *map, u64 *key, struct chunk *chunk, struct loop *loop)
{
	if (chunk->space == loop->scratch->origin.space)
		forget_chunk(loop->scratch, chunk->address);
	return LOOP_ON;
}

/* Drops the mappings of scratch->origin.space under scratch->cursor, and counts them there. */
GLOBAL_FUNC int core_unmap(struct scratch *scratch)
{
	if (!scratch)
		return 0;

	struct space *space = space_find(scratch->origin.space);
	struct cursor *cursor = &scratch->cursor;
	struct loop loop = { scratch };

	if (!space || !READ_ONCE(space->chunks))
		return 0;
	cursor->start = max_u64(cursor->start, READ_ONCE(space->lowest));
	cursor->end = min_u64(cursor->end, READ_ONCE(space->highest));
	cursor->next = chunk_start(cursor->start);
	if (cursor->start >= cursor->end)
		return 0;

	u64 span = (cursor->end - 1 - cursor->next) / CHUNK_BYTES + 1;

	/* A range may span the address space. Scan the mapping table when that is less work. */
	if (span <= min_u64(settings.chunk_capacity / 4 + READ_ONCE(state.chunks), MAX_LOOPS)) {
		bpf_loop(span, forget_by_address, &loop, 0);
	} else {
		for_each_element(&chunks, forget_by_scan, &loop);
		for_each_element(&reserve_chunks, forget_by_scan, &loop);
	}
	return 0;
}

#endif
