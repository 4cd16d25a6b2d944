/* SPDX-License-Identifier: GPL-2.0 */
/* The slab allocator's types, and the heap audit's state that must not leave the kernel. */
#ifndef DMG_HEAP_COMMON_H
#define DMG_HEAP_COMMON_H

#include "heap.h"
#include "lib/prelude.h"

#define RELOCATED __attribute__((preserve_access_index))

struct kmem_cache_order_objects___heap {
	unsigned int x;
} RELOCATED;

struct kmem_cache___heap {
	unsigned int size;
	struct kmem_cache_order_objects___heap oo;
	int refcount;
	const char *name;
	struct list_head list;
	unsigned int *random_seq;
} RELOCATED;

struct slab___heap {
	struct kmem_cache___heap *slab_cache;
} RELOCATED;

#define OO_SHIFT     16
#define MAX_OBJECTS  (1U << 15)
#define RECENT_PAGES 8

struct recent_page {
	u64 page;
	u64 order;
};

struct secrets {
	u64 any_cache;
	u64 last_freed;
	struct recent_page recent[RECENT_PAGES];
	u64 recent_count;

	u64 list_head;
	u64 cursor;
	u64 order;
	u64 digest;
	u32 object_size;
	struct heap_counter counter;
	u64 seen[MAX_OBJECTS / 64];
};

/* Unlike global variables, a map is not mapped into the process. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, struct secrets);
} heap_secrets SEC(".maps");

INLINE struct secrets *get_secrets(void)
{
	u32 only = 0;

	return bpf_map_lookup_elem(&heap_secrets, &only);
}

INLINE struct kmem_cache___heap *as_cache(u64 address)
{
	return (void *)address;
}

INLINE u32 objects_per_slab(u64 cache)
{
	struct kmem_cache___heap *typed = as_cache(cache);

	return BPF_CORE_READ(typed, oo.x) & ((1U << OO_SHIFT) - 1);
}

INLINE u32 slab_order(u64 cache)
{
	struct kmem_cache___heap *typed = as_cache(cache);

	return BPF_CORE_READ(typed, oo.x) >> OO_SHIFT;
}

INLINE u32 object_size(u64 cache)
{
	struct kmem_cache___heap *typed = as_cache(cache);

	return BPF_CORE_READ(typed, size);
}

INLINE s32 users_of(u64 cache)
{
	struct kmem_cache___heap *typed = as_cache(cache);

	return BPF_CORE_READ(typed, refcount);
}

INLINE u64 name_of(u64 cache)
{
	struct kmem_cache___heap *typed = as_cache(cache);

	return (u64)BPF_CORE_READ(typed, name);
}

INLINE bool name_starts_with(u64 cache, const char *start, u32 length)
{
	char name[16];

	bpf_probe_read_kernel(name, length, (void *)name_of(cache));
	for (u32 i = 0; i < length; i++)
		if (name[i] != start[i])
			return false;
	return true;
}

/* Returns whether the bit was set already. */
INLINE bool test_and_set(u64 *words, u32 word_count, u32 bit)
{
	u64 *word = &words[index_below(bit / 64, word_count)];
	u64 before = *word;

	*word |= 1ULL << (bit % 64);
	return *word == before;
}

#endif
