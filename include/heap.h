/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The results of the heap audit's BPF programs. They hold counts and names, but never a freelist
 * order or an address, which would help an attacker.
 */
#ifndef DMG_HEAP_H
#define DMG_HEAP_H

#include "types.h"

#define HEAP_NAME_BYTES	     64
#define HEAP_OBSERVED_CACHES 32
#define HEAP_MAX_CACHES	     16384

/*
 * Counts how often a slab's allocation order steps to the adjacent object, up or down. The order is
 * taken as a ring, so every rotation of it gives the same count.
 */
struct heap_counter {
	__u32 length;
	__u32 first;
	__u32 last;
	__u32 neighbours;
};

static inline __u32 heap_are_neighbours(__u32 one, __u32 other)
{
	return one + 1 == other || other + 1 == one;
}

static inline void heap_counter_add(struct heap_counter *counter, __u32 place)
{
	if (counter->length++)
		counter->neighbours += heap_are_neighbours(counter->last, place);
	else
		counter->first = place;
	counter->last = place;
}

static inline __u32 heap_counter_neighbours(const struct heap_counter *counter)
{
	return counter->neighbours + heap_are_neighbours(counter->last, counter->first);
}

/* One slab cache, and the quality of its random_seq. */
struct heap_cache {
	char name[HEAP_NAME_BYTES];
	__u32 objects; /* per slab */
	__u32 neighbours;
	__u8 is_merged;
	__u8 has_order;
	__u8 is_permutation;
	__u8 is_repeated; /* an older cache has the same order */
};

enum heap_step {
	HEAP_STEP_TAKEN,
	HEAP_STEP_END,
	HEAP_STEP_LOST, /* the list of caches changed during the walk */
};

/* The new slabs of one cache, counting only those whose every object went to the audit's load. */
struct heap_observed {
	char name[HEAP_NAME_BYTES];
	__u32 objects;
	__u32 slabs;
	__u32 neighbours;
};

struct heap_reuse {
	__u32 trials;
	__u32 reused;
};

enum heap_phase {
	HEAP_PHASE_KERNEL_PAGES,
	HEAP_PHASE_USER_PAGES,
	HEAP_PHASE_OBJECTS,
	HEAP_PHASE_IDLE,
};

struct heap_observations {
	struct heap_reuse pages[HEAP_PHASE_OBJECTS];
	struct heap_observed caches[HEAP_OBSERVED_CACHES];
	__u32 cache_count;
	__u32 rounds;
};

enum heap_key {
	HEAP_KEY_UNKNOWN,
	HEAP_KEY_OFF,
	HEAP_KEY_ON,
};

#endif
