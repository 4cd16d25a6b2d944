/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The mapping table: dmguard's copy of every raw mapping, as (space, address) -> pfn.
 *
 * A hash element is a chunk, with one slot for each of DMG_CHUNK_PAGES consecutive addresses.
 * Filling a slot adds a token to the page's metadata, and emptying it takes the token off. Each is
 * decided by one xchg, so doing either twice is harmless.
 *
 * A chunk is reference counted: its users are its filled slots and whoever has it pinned. The
 * kernel reuses a deleted element at once, so a pin succeeds only while the chunk still has the
 * identity that its space and address give it.
 */
#ifndef DMG_STATE_MAPPINGS_H
#define DMG_STATE_MAPPINGS_H

#include "state/page_meta.h"
#include "state/spaces.h"
#include "state/scratch.h"

/* slot.entry: | pfn: 36 | stack: 17 | generation: 7 | flags: 4 | */
#define MAPPING_FILLED	 1
#define MAPPING_REPORTED 2
#define MAPPING_PROBED	 4 /* see verify_mapping() */
#define MAPPING_EXCEPTED 8 /* the policy lets it dangle, so it holds back no later free */
#define MAPPING_FLAGS	 15
#define GENERATION_ONE	 (1ULL << 4)
#define GENERATION_BITS	 (0x7fULL << 4)
#define STACK_ID_SHIFT	 11
#define STACK_ID_MASK	 0x1ffff
#define SLOT_PFN_SHIFT	 (64 - DMG_PFN_BITS)

#define CHUNK_USERS 0xffffULL
#define CHUNK_DEAD  (1ULL << 16)
#define CHUNK_BYTES (DMG_CHUNK_PAGES * PAGE_SIZE)
#define PIN_TRIES   32

enum table {
	MAIN_TABLE,
	RESERVE_TABLE,
};

/* Grows with the live mappings. The daemon sets the limit. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, u64);
	__type(value, struct chunk);
} chunks SEC(".maps");

/* Used when the main table has a colliding or dying chunk under the key, or cannot allocate. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 512);
	__type(key, u64);
	__type(value, struct chunk);
} reserve_chunks SEC(".maps");

INLINE u64 chunk_start(u64 address)
{
	return address & ~(CHUNK_BYTES - 1);
}

INLINE u64 slot_index(u64 address)
{
	return index_below(address >> PAGE_SHIFT, DMG_CHUNK_PAGES);
}

INLINE u64 chunk_key(u64 space, u64 address)
{
	return mix(mix(mix(settings.seed, space), chunk_start(address)), 0) >> META_KEY_SHIFT;
}

INLINE u64 chunk_identity(u64 space, u64 address)
{
	return mix(mix(mix(~settings.seed, chunk_start(address)), space), 0) &
	       ~(CHUNK_DEAD | CHUNK_USERS);
}

INLINE u64 slot_pfn(u64 entry)
{
	return entry >> SLOT_PFN_SHIFT;
}

INLINE bool reserve_in_use(void)
{
	return READ_ONCE(state.reserve_chunks);
}

INLINE struct chunk *chunk_by_key(enum table table, u64 key)
{
	if (table == MAIN_TABLE)
		return bpf_map_lookup_elem(&chunks, &key);
	return reserve_in_use() ? bpf_map_lookup_elem(&reserve_chunks, &key) : NULL;
}

INLINE struct chunk *chunk_find(enum table table, u64 space, u64 address)
{
	struct chunk *chunk = chunk_by_key(table, chunk_key(space, address));

	if (chunk && (READ_ONCE(chunk->state) & ~CHUNK_USERS) == chunk_identity(space, address))
		return chunk;
	return NULL;
}

GLOBAL_FUNC int chunk_pin(struct chunk *chunk, u64 identity)
{
	for (int try = 0; chunk && try < PIN_TRIES; try++) {
		u64 seen = READ_ONCE(chunk->state);

		if ((seen & ~CHUNK_USERS) != identity)
			break;
		if (cmpxchg(&chunk->state, seen, seen + 1) == seen)
			return true;
	}
	return false;
}

INLINE struct chunk *chunk_find_pinned(enum table table, u64 space, u64 address)
{
	struct chunk *chunk = chunk_by_key(table, chunk_key(space, address));

	return chunk && chunk_pin(chunk, chunk_identity(space, address)) ? chunk : NULL;
}

INLINE void chunk_count(u64 space_id, u32 account, s64 change)
{
	struct space *space = space_find(space_id);

	if (space)
		__sync_fetch_and_add(&space->chunks, change);
	__sync_fetch_and_add(&state.chunks, change);
	account_charge(account, change);
}

/* Drops this many references. The last user to leave deletes the chunk. */
GLOBAL_FUNC int chunk_leave(struct chunk *chunk, u32 table, u64 users)
{
	if (!chunk)
		return 0;

	u64 left = atomic_fetch_add(&chunk->state, -users) - users;

	if (left & CHUNK_USERS || cmpxchg(&chunk->state, left, left | CHUNK_DEAD) != left)
		return 0;

	u64 space = chunk->space;
	u64 key = chunk_key(space, chunk->address);
	u32 account = chunk->account;
	long error = table == MAIN_TABLE ? bpf_map_delete_elem(&chunks, &key) :
					   bpf_map_delete_elem(&reserve_chunks, &key);

	if (error) {
		xchg(&chunk->state, left);
		return 0;
	}
	if (table == RESERVE_TABLE)
		__sync_fetch_and_add(&state.reserve_chunks, -1);
	chunk_count(space, account, -1);
	return 0;
}

/* Creates the chunk of scratch->origin's space at this address, and leaves it pinned. */
GLOBAL_FUNC int chunk_create(u32 scratch_index, u32 table, u64 address)
{
	struct scratch *scratch = scratch_at(scratch_index);

	if (!scratch)
		return false;

	struct dmg_mapping *origin = &scratch->origin;
	bool has_user = origin->domain == DMG_DOMAIN_CPU || origin->process;
	u32 account = account_for(has_user ? origin->uid : KERNEL_ACCOUNT);
	u64 key = chunk_key(origin->space, address);
	struct space *space = space_find(origin->space);

	if (!space) {
		space_create(origin->space, origin->domain, account);
		space = space_find(origin->space);
	}
	if (!space || !account_has_room(account, 1))
		return false;
	space_cover(space, address, address + CHUNK_BYTES);

	scratch->blank.space = origin->space;
	scratch->blank.address = address;
	scratch->blank.account = account;
	scratch->blank.generation = bpf_get_prandom_u32();
	scratch->blank.domain = origin->domain;
	scratch->blank.state = chunk_identity(origin->space, address) + 1;
	if (table == MAIN_TABLE) {
		if (insert_element(&chunks, &key, &scratch->blank))
			return false;
	} else {
		atomic_fetch_add(&state.reserve_chunks, 1);
		if (insert_element(&reserve_chunks, &key, &scratch->blank)) {
			atomic_fetch_add(&state.reserve_chunks, -1);
			return false;
		}
	}
	chunk_count(origin->space, account, 1);
	return true;
}

INLINE void count_mapping(u64 entry, u64 token)
{
	if (meta_add(slot_pfn(entry), token) & META_ALL_REPORTED)
		meta_change(slot_pfn(entry), META_ALL_REPORTED, 0);
}

INLINE void count_unmapped(const struct chunk *chunk, u64 pages)
{
	count(DMG_COUNT_CPU_UNMAPPED + 2 * chunk->domain, pages);
}

GLOBAL_FUNC int slot_empty(struct chunk *chunk, u32 index, u64 token)
{
	if (!chunk)
		return false;

	u64 entry = xchg(&chunk->slots[index_below(index, DMG_CHUNK_PAGES)].entry, 0);

	if (entry)
		count_mapping(entry, -token);
	return entry != 0;
}

/* Empties the slot only if it still equals `seen`, which was read before the page table. */
GLOBAL_FUNC int slot_empty_if(struct chunk *chunk, u32 index, u64 seen, u64 token)
{
	if (!chunk || !seen ||
	    cmpxchg(&chunk->slots[index_below(index, DMG_CHUNK_PAGES)].entry, seen, 0) != seen)
		return false;
	count_mapping(seen, -token);
	return true;
}

/* Returns how many of the chosen slots were filled. */
GLOBAL_FUNC u32 chunk_drop(u32 table, u64 space, u64 address, u32 chosen)
{
	struct chunk *chunk = chunk_find_pinned(table, space, address);
	u64 token = mapping_token(chunk_key(space, address));
	u32 dropped = 0;

	if (!chunk)
		return 0;
	for (u32 i = 0; i < DMG_CHUNK_PAGES && chosen >> i; i++)
		if (chosen >> i & 1)
			dropped += slot_empty(chunk, i, token);
	count_unmapped(chunk, dropped);
	chunk_leave(chunk, table, dropped + 1);
	return dropped;
}

INLINE u32 mappings_drop(u64 space, u64 address, u32 chosen)
{
	u32 dropped = chunk_drop(MAIN_TABLE, space, address, chosen);

	if (reserve_in_use())
		dropped += chunk_drop(RESERVE_TABLE, space, address, chosen);
	return dropped;
}

/*
 * Returns whether the slot was empty. An existing mapping of the same page keeps its stack and
 * flags unless `renew` is set. It always gets a new generation, so that a racing slot_empty_if()
 * fails.
 */
GLOBAL_FUNC int slot_fill(struct scratch *scratch, struct chunk *chunk, u32 index, u32 renew)
{
	if (!scratch || !chunk)
		return false;

	const struct dmg_mapping *origin = &scratch->origin;
	u64 i = index_below(index, DMG_CHUNK_PAGES);
	struct slot *slot = &chunk->slots[i];
	u64 token = mapping_token(chunk_key(chunk->space, chunk->address));
	u64 generation = atomic_fetch_add(&chunk->generation, GENERATION_ONE) & GENERATION_BITS;
	u64 entry = scratch->run.pfns[i] << SLOT_PFN_SHIFT | origin->stack << STACK_ID_SHIFT |
		    generation | (origin->flags & (MAPPING_REPORTED | MAPPING_EXCEPTED)) |
		    MAPPING_FILLED;
	u64 old = READ_ONCE(slot->entry);

	if (old && slot_pfn(old) == slot_pfn(entry) && !renew &&
	    cmpxchg(&slot->entry, old, (old & ~GENERATION_BITS) | generation) == old)
		return false;
	slot->process = origin->process;
	slot->uid = origin->uid;
	slot->device = origin->device;

	/* Count first: another CPU may empty the slot at once, and no count may go negative. */
	atomic_fetch_add(&chunk->state, 1);
	count_mapping(entry, token);
	old = xchg(&slot->entry, entry);
	if (!old)
		return true;
	count_mapping(old, -token);
	atomic_fetch_add(&chunk->state, -1);
	return false;
}

GLOBAL_FUNC int chunk_fill(struct scratch *scratch, u32 table, u32 chosen, u32 renew)
{
	if (!scratch)
		return false;

	u64 space = scratch->origin.space;
	u64 address = scratch->run.address;
	struct chunk *chunk = chunk_find_pinned(table, space, address);
	u32 added = 0;

	if (!chunk && chunk_create(scratch->index, table, address))
		chunk = chunk_by_key(table, chunk_key(space, address));
	else if (!chunk) /* Another CPU may have been first. */
		chunk = chunk_find_pinned(table, space, address);
	if (!chunk)
		return false;

	for (u32 i = 0; i < DMG_CHUNK_PAGES && chosen >> i; i++)
		if (chosen >> i & 1)
			added += slot_fill(scratch, chunk, i, renew);
	count(DMG_COUNT_CPU_MAPPED + 2 * chunk->domain, added);
	chunk_leave(chunk, table, 1);
	return true;
}

/*
 * Adds mappings for the chosen pages of scratch->run, with the details in scratch->origin. Fails if
 * there is no room.
 */
INLINE bool mappings_put(struct scratch *scratch, u32 chosen, bool renew)
{
	u64 space = scratch->origin.space;
	u64 address = scratch->run.address;

	if (chunk_fill(scratch, MAIN_TABLE, chosen, renew)) {
		if (reserve_in_use())
			chunk_drop(RESERVE_TABLE, space, address, chosen);
	} else if (!chunk_fill(scratch, RESERVE_TABLE, chosen, renew)) {
		count_loss(DMG_COUNT_TABLE_FULL);
		return false;
	}
	return true;
}

INLINE bool slot_read(enum table table, u64 space, u64 address, struct dmg_mapping *mapping)
{
	struct chunk *chunk = chunk_find(table, space, address);

	if (!chunk)
		return false;

	struct slot *slot = &chunk->slots[slot_index(address)];
	u64 entry = READ_ONCE(slot->entry);

	if (!entry)
		return false;
	mapping->space = space;
	mapping->address = address;
	mapping->pfn = slot_pfn(entry);
	mapping->process = slot->process;
	mapping->file = 0;
	mapping->uid = slot->uid;
	mapping->device = slot->device;
	mapping->stack = entry >> STACK_ID_SHIFT & STACK_ID_MASK;
	mapping->domain = chunk->domain;
	mapping->flags = entry & MAPPING_FLAGS;
	mapping->entry = entry;
	return true;
}

GLOBAL_FUNC int mapping_get(u64 space, u64 address, struct dmg_mapping *mapping)
{
	return mapping && (slot_read(MAIN_TABLE, space, address, mapping) ||
			   slot_read(RESERVE_TABLE, space, address, mapping));
}

INLINE bool slot_retract(enum table table, const struct dmg_mapping *mapping)
{
	struct chunk *chunk = chunk_find_pinned(table, mapping->space, mapping->address);

	if (!chunk)
		return false;

	u32 dropped = slot_empty_if(chunk, slot_index(mapping->address), mapping->entry,
				    mapping_token(chunk_key(mapping->space, mapping->address)));

	count_unmapped(chunk, dropped);
	chunk_leave(chunk, table, dropped + 1);
	return dropped;
}

/* Drops a mapping whose PTE has gone. Fails if the slot has changed since it was read. */
INLINE bool mapping_retract_inline(const struct dmg_mapping *mapping)
{
	return slot_retract(MAIN_TABLE, mapping) || slot_retract(RESERVE_TABLE, mapping);
}

/* The same, for a caller that can afford another call frame. */
GLOBAL_FUNC int mapping_retract(const struct dmg_mapping *mapping)
{
	return mapping && mapping_retract_inline(mapping);
}

INLINE bool slot_flag(enum table table, const struct dmg_mapping *mapping, u64 needed, u64 flag)
{
	struct chunk *chunk = chunk_find_pinned(table, mapping->space, mapping->address);
	bool flagged = false;

	if (!chunk)
		return false;

	u64 *entry = &chunk->slots[slot_index(mapping->address)].entry;

	for (int try = 0; try < 2 && !flagged; try++) {
		u64 seen = READ_ONCE(*entry);

		if (slot_pfn(seen) != mapping->pfn ||
		    (seen & (needed | MAPPING_REPORTED)) != needed)
			break;
		flagged = cmpxchg(entry, seen, seen | flag) == seen;
	}
	chunk_leave(chunk, table, 1);
	return flagged;
}

/*
 * Sets a flag on the mapping. Fails if it is gone, lacks the `needed` flags or has been reported,
 * so only one of several racing callers reports it.
 */
GLOBAL_FUNC int mapping_flag(const struct dmg_mapping *mapping, u64 needed, u64 flag)
{
	needed |= MAPPING_FILLED;
	return mapping && (slot_flag(MAIN_TABLE, mapping, needed, flag) ||
			   slot_flag(RESERVE_TABLE, mapping, needed, flag));
}

#endif
