/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Walks the slab caches from the oldest, one per call, and examines the freelist order (random_seq)
 * of each.
 *
 * This needs no symbol: any cache leads to the slab_caches list, whose head follows the first cache
 * made at boot. BPF cannot take slab_mutex, so each step checks its links, and the caller starts
 * again if they have changed.
 */
#ifndef DMG_HEAP_ORDERS_H
#define DMG_HEAP_ORDERS_H

#include "heap/common.h"

struct heap_cache examined;

/* From the digest of an order to the oldest cache that has it. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, HEAP_MAX_CACHES);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, u64);
	__type(value, u64);
} heap_digests SEC(".maps");

INLINE u64 link_offset(void)
{
	return bpf_core_field_offset(struct kmem_cache___heap, list);
}

INLINE u64 older(u64 link)
{
	return read_kernel_u64(link);
}

INLINE u64 newer(u64 link)
{
	return read_kernel_u64(link + sizeof(link));
}

GLOBAL_FUNC int look_for_head(void)
{
	struct secrets *secrets = get_secrets();

	if (!secrets)
		return LOOP_STOP;

	u64 cache = secrets->cursor - link_offset();

	secrets->cursor = older(secrets->cursor);
	if (users_of(cache) >= 0 || !name_starts_with(cache, "kmem_cache", sizeof("kmem_cache")))
		return secrets->cursor ? LOOP_ON : LOOP_STOP;
	secrets->list_head = secrets->cursor;
	return LOOP_STOP;
}

static long each_link(u32 step, void *unused)
{
	return stop_if(look_for_head());
}

SEC("raw_tp")
int heap_rewind(void *ctx)
{
	struct secrets *secrets = get_secrets();

	if (!secrets || !secrets->any_cache)
		return HEAP_STEP_LOST;
	secrets->list_head = 0;
	secrets->cursor = secrets->any_cache + link_offset();
	bpf_loop(HEAP_MAX_CACHES, each_link, NULL, 0);
	return secrets->list_head ? HEAP_STEP_TAKEN : HEAP_STEP_LOST;
}

/* The sum over all steps of an order is the same for every rotation of it. */
INLINE u64 digest_of_step(u32 from, u32 to)
{
	return mix(mix(examined.objects, (u64)from << 32 | to), examined.objects);
}

/* random_seq holds each object's position as an offset in bytes. */
GLOBAL_FUNC int examine_entry(u32 index)
{
	struct secrets *secrets = get_secrets();

	if (!secrets)
		return LOOP_STOP;

	u32 offset = read_kernel_s32(secrets->order + index * sizeof(offset));
	u32 place = offset / secrets->object_size;

	if (offset % secrets->object_size || place >= examined.objects ||
	    test_and_set(secrets->seen, MAX_OBJECTS / 64, place))
		return LOOP_STOP;
	if (index)
		secrets->digest += digest_of_step(secrets->counter.last, place);
	heap_counter_add(&secrets->counter, place);
	return LOOP_ON;
}

static long each_entry(u32 index, void *unused)
{
	return stop_if(examine_entry(index));
}

INLINE bool is_repeated(u64 digest, u64 cache)
{
	u64 *oldest = bpf_map_lookup_elem(&heap_digests, &digest);

	if (oldest)
		return *oldest != cache;
	insert_element(&heap_digests, &digest, &cache);
	return false;
}

INLINE void examine_order(struct secrets *secrets, u64 cache)
{
	struct kmem_cache___heap *typed = as_cache(cache);
	struct heap_counter *counter = &secrets->counter;

	if (!bpf_core_field_exists(typed->random_seq))
		return;
	secrets->order = (u64)BPF_CORE_READ(typed, random_seq);
	if (!secrets->order)
		return;
	secrets->object_size = object_size(cache);
	secrets->digest = 0;
	*counter = (struct heap_counter){};
	/* A read that fails clears its destination. */
	bpf_probe_read_kernel(secrets->seen, sizeof(secrets->seen), NULL);
	bpf_loop(examined.objects, each_entry, NULL, 0);

	examined.has_order = true;
	examined.is_permutation = counter->length == examined.objects;
	if (!examined.is_permutation)
		return;
	examined.neighbours = heap_counter_neighbours(counter);
	examined.is_repeated =
		is_repeated(secrets->digest + digest_of_step(counter->last, counter->first), cache);
}

SEC("raw_tp")
int heap_next_cache(void *ctx)
{
	struct secrets *secrets = get_secrets();

	if (!secrets)
		return HEAP_STEP_LOST;

	u64 previous = secrets->cursor;
	u64 link = newer(previous);
	u64 cache = link - link_offset();

	if (link == secrets->list_head)
		return HEAP_STEP_END;
	examined = (struct heap_cache){ .objects = objects_per_slab(cache),
					.is_merged = users_of(cache) > 1 };
	bpf_probe_read_kernel_str(examined.name, sizeof(examined.name), (void *)name_of(cache));
	examine_order(secrets, cache);
	secrets->cursor = link;
	/* A cache leaves the list before its order is freed. */
	return older(link) == previous && newer(previous) == link ? HEAP_STEP_TAKEN :
								    HEAP_STEP_LOST;
}

#endif
