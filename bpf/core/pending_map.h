/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Follows a map call from its entry (map_begin) to its return (map_commit), so that a free in
 * between is not missed.
 *
 * Invariant: a map call marks its pages pending, then checks them. A free makes itself visible,
 * then looks for those marks. Each first step is a full barrier, so at least one side sees the
 * other. The commit adds the mappings before it removes the marks, so a mapped page always has one
 * or the other. docs/protocol.md has the details.
 */
#ifndef DMG_CORE_PENDING_MAP_H
#define DMG_CORE_PENDING_MAP_H

#include "core/track.h"
#include "gate.h"
#include "check/padding.h"
#include "respond/report.h"

#define PENDING_MAP_LIFETIME_NS (30 * NS_PER_SECOND)

/* Calls nest in a task through interrupts and reclaim, but never on one address. */
struct pending_map_key {
	u64 task;
	u64 space;
	u64 address;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 512);
	__type(key, struct pending_map_key);
	__type(value, struct pending_map);
} pending_maps SEC(".maps");

INLINE struct pending_map_key own_pending_map_key(u64 space, u64 address)
{
	return (struct pending_map_key){ (u64)current_task(), space, address };
}

INLINE struct pending_map *own_pending_map(u64 space, u64 address)
{
	struct pending_map_key key = own_pending_map_key(space, address);

	return bpf_map_lookup_elem(&pending_maps, &key);
}

struct pending_map_loop {
	struct pending_map *pending;
};

GLOBAL_FUNC int mark_next_page(struct pending_map *pending)
{
	if (!pending)
		return 0;

	u64 pfn = pending->mapping.pfn + pending->checked++;
	u64 meta = meta_add(pfn, META_PENDING_ONE);

	if (result_refuses(pending->offender_result) || meta_is_foreign(meta) ||
	    is_padding(pending, pfn))
		return 0;

	u32 result = check_map(pfn, meta, &pending->mapping);

	if (result_refuses(result) || (result && !pending->offender)) {
		pending->offender = pfn + 1;
		pending->offender_result = result;
	}
	return 0;
}

static long mark_callback(u32 iter, struct pending_map_loop *loop)
{
	mark_next_page(loop->pending);
	return LOOP_ON;
}

INLINE void mark_more_pages(struct pending_map *pending, u64 limit)
{
	struct pending_map_loop loop = { pending };

	bpf_loop(min_u64(pending->pages - pending->checked, limit), mark_callback, &loop, 0);
}

/* Metadata that memory hotplug created during the call has no mark to remove. */
static long unmark_callback(u32 iter, u64 *first_pfn)
{
	if (meta_read(*first_pfn + iter) & META_MAPPED)
		meta_add(*first_pfn + iter, -META_PENDING_ONE);
	return LOOP_ON;
}

/* Ends the pending map. Returns its `freed`, which is not 0 if a page was freed meanwhile. */
GLOBAL_FUNC u64 pending_map_close(u64 task, u64 space, u64 address)
{
	struct pending_map_key key = { task, space, address };
	struct pending_map *pending = bpf_map_lookup_elem(&pending_maps, &key);

	if (!pending)
		return 0;

	u64 first_pfn = pending->mapping.pfn;

	bpf_loop(xchg(&pending->checked, 0), unmark_callback, &first_pfn, 0);

	u64 freed = READ_ONCE(pending->freed);

	bpf_map_delete_elem(&pending_maps, &key);
	return freed;
}

/* Publishes a pending map, with no page marked yet. Fails if none is needed or there is no room. */
GLOBAL_FUNC int pending_map_open(const struct dmg_mapping *mapping, u64 pages, u32 function)
{
	if (!mapping)
		return false;

	struct pending_map_key key = own_pending_map_key(mapping->space, mapping->address);
	struct pending_map *outer = bpf_map_lookup_elem(&pending_maps, &key);

	if (outer && function == DMG_MAP_REMAP_INNER && outer->function == DMG_MAP_REMAP)
		return false;
	/* Any other pending map under this key belongs to a call whose return was missed. */
	if (outer)
		pending_map_close(key.task, key.space, key.address);

	struct pending_map pending = {
		.mapping = *mapping,
		.pages = min_u64(pages, MAX_LOOPS),
		.opened_at = bpf_ktime_get_boot_ns(),
		.function = function,
	};

	if (function == DMG_MAP_IOMMU && pages > 1)
		leave_out_padding(&pending);
	if (pages > MAX_LOOPS)
		count_loss(DMG_COUNT_TABLE_FULL);
	if (!bpf_map_update_elem(&pending_maps, &key, &pending, BPF_ANY))
		return true;
	count_loss(DMG_COUNT_TABLE_FULL);
	return false;
}

/* Return of a map call: adds and checks a mapping for each PTE that it really installed. */
INLINE void core_map_commit(struct scratch *scratch)
{
	u64 space = scratch->map_call.space;
	u64 address = scratch->map_call.address;
	struct pending_map *pending = own_pending_map(space, address);

	if (!pending)
		return;
	if (scratch->map_call.failed) {
		pending_map_close((u64)current_task(), space, address);
		return;
	}
	scratch->pending = *pending;
	scratch->origin = pending->mapping;
	scratch->origin.stack = scratch->stack;
	cursor_set(scratch, address, address + (pending->pages << PAGE_SHIFT));
	scratch->cursor.committing = true;
	scratch->cursor.huge_is_raw = true;
	note_new_mapping(space);
	core_track(scratch);

	u64 freed = pending_map_close((u64)current_task(), space, address);

	if (freed) {
		scratch->can_hold = (freed & FREED_BUT_HELD) != 0;
		freed &= ~FREED_BUT_HELD;
		verify_mapping(scratch, space,
			       address + ((freed - 1 - scratch->pending.mapping.pfn) << PAGE_SHIFT),
			       freed - 1, DMG_PAGE_FREE);
	}
}

static long warn_pending_map(void *map, struct pending_map_key *key, struct pending_map *pending,
			     struct loop *loop)
{
	struct free_context *free_ctx = &loop->scratch->free_ctx;

	if (free_ctx->pfn - pending->mapping.pfn < pending->pages &&
	    !is_padding(pending, free_ctx->pfn)) {
		cmpxchg(&pending->freed, 0,
			(free_ctx->pfn + 1) | (loop->scratch->can_hold ? FREED_BUT_HELD : 0));
		free_ctx->hold = true;
	}
	return LOOP_ON;
}

/* Tells the calls that are mapping free_ctx.pfn that the page is being freed. */
GLOBAL_FUNC int warn_pending_maps(struct scratch *scratch)
{
	struct loop loop = { scratch };

	if (scratch)
		for_each_element(&pending_maps, warn_pending_map, &loop);
	return 0;
}

static long expire_pending_map(void *map, struct pending_map_key *key, struct pending_map *pending,
			       void *unused)
{
	if (pending->opened_at + PENDING_MAP_LIFETIME_NS < bpf_ktime_get_boot_ns())
		pending_map_close(key->task, key->space, key->address);
	return LOOP_ON;
}

/* Removes the pending maps of calls whose return was missed. */
INLINE void expire_pending_maps(void)
{
	for_each_element(&pending_maps, expire_pending_map, NULL);
}

#endif
