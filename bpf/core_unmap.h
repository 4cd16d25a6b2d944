/* SPDX-License-Identifier: GPL-2.0 */
/* The state machine: unmap and end of space. Rule: a record goes only after its entry has gone. */
#ifndef DMG_CORE_UNMAP_H
#define DMG_CORE_UNMAP_H

#include "tables.h"

INLINE bool run_holds(const struct run *run, u64 index, u64 entry)
{
	return run->present >> index & 1 && run->pfns[index] == entry_pfn(entry);
}

/* Takes the record out of its slot if the table no longer has its entry, but leaves it counted. */
VERIFIED_ALONE u32 retire_slot(struct work *work, struct chunk *chunk, u32 index)
{
	if (!work || !chunk)
		return false;

	u64 i = index_below(index, DMG_CHUNK_PAGES);
	u64 entry = READ_ONCE(chunk->slots[i].entry);

	work->retired[i] = entry;
	return entry && !run_holds(&work->run, i, entry) &&
	       replace(&chunk->slots[i].entry, entry, 0);
}

/* A fault may have made the entry again and found the old record in place, so look once more. */
VERIFIED_ALONE u32 drop_retired(struct work *work, struct chunk *chunk, u32 index, u64 token)
{
	if (!work || !chunk)
		return false;

	u64 i = index_below(index, DMG_CHUNK_PAGES);
	u64 entry = work->retired[i];

	if (run_holds(&work->run, i, entry) && replace(&chunk->slots[i].entry, 0, entry))
		return false;
	count_record(entry, -token);
	return true;
}

VERIFIED_ALONE u32 forget_cpu_chunk(struct work *work, u32 table, u64 address, u32 chosen)
{
	if (!work)
		return 0;

	u64 mm = work->origin.space;
	struct chunk *chunk = chunk_find_pinned(table, mm, address);
	u64 token = record_token(chunk_key(mm, address));
	u32 retired = 0;
	u32 dropped = 0;

	if (!chunk)
		return 0;
	read_run(&work->run, mm, address, true);
	for (u32 i = 0; i < DMG_CHUNK_PAGES && chosen >> i; i++)
		if (chosen >> i & 1)
			retired |= retire_slot(work, chunk, i) << i;
	if (retired)
		read_run(&work->run, mm, address, true);
	for (u32 i = 0; i < DMG_CHUNK_PAGES && retired >> i; i++)
		if (retired >> i & 1)
			dropped += drop_retired(work, chunk, i, token);
	count(DMG_COUNT_CPU_UNMAPPED, dropped);
	chunk_leave(chunk, table, dropped + 1);
	return dropped;
}

VERIFIED_ALONE int forget_chunk(struct work *work, u64 address)
{
	if (!work)
		return 0;

	struct cursor *cursor = &work->cursor;
	u32 chosen = opaque(pages_within(address, cursor->start, cursor->end));

	if (!chosen)
		return 0;
	if (!cursor->ask_table) {
		cursor->dropped += records_drop(work->origin.space, address, chosen);
		return 0;
	}
	cursor->dropped += forget_cpu_chunk(work, MAIN_TABLE, address, chosen);
	if (reserve_in_use())
		cursor->dropped += forget_cpu_chunk(work, RESERVE_TABLE, address, chosen);
	return 0;
}

static long forget_by_address(u32 round, struct loop *loop)
{
	struct work *work = loop->work;

	forget_chunk(work, work->cursor.next + round * CHUNK_BYTES);
	return LOOP_ON;
}

static long forget_by_scan(void *map, u64 *key, struct chunk *chunk, struct loop *loop)
{
	if (chunk->space == loop->work->origin.space)
		forget_chunk(loop->work, chunk->address);
	return LOOP_ON;
}

/*
 * Unmap: drops the records of a range, which must happen only after the entries have gone. With
 * ask_table, entries that the CPU table still holds keep their records. Returns how many went.
 */
VERIFIED_ALONE u64 core_unmap(struct work *work, u64 space_id, u64 start, u64 end, u32 ask_table)
{
	struct space *space = space_find(space_id);
	struct loop loop = { work };

	if (!work || !space || !READ_ONCE(space->chunks))
		return 0;
	start = max_u64(start, READ_ONCE(space->lowest));
	end = min_u64(end, READ_ONCE(space->highest));
	if (start >= end)
		return 0;

	work->origin.space = space_id;
	cursor_set(work, start, end);
	work->cursor.next = chunk_start(start);
	work->cursor.ask_table = ask_table;

	u64 span = (end - 1 - chunk_start(start)) / CHUNK_BYTES + 1;

	/* A range may be as wide as the address space; the work is bounded by the table's size. */
	if (span <= min_u64(settings.chunk_capacity / 4 + READ_ONCE(state.chunks), MAX_LOOPS)) {
		bpf_loop(span, forget_by_address, &loop, 0);
	} else {
		for_each_element(&chunks, forget_by_scan, &loop);
		for_each_element(&reserve_chunks, forget_by_scan, &loop);
	}
	return work->cursor.dropped;
}

/* End of space: the table is gone, and every mapping in it. */
INLINE u64 core_end_space(struct work *work, u64 space_id)
{
	u64 dropped = core_unmap(work, space_id, 0, ~0ULL, false);

	space_destroy(space_id);
	return dropped;
}

#endif
