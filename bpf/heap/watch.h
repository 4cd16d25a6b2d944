/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Measures the order in which the audit's load, a child process that allocates, gets its objects
 * and pages. No other task is watched.
 *
 * A slab is fresh if its page was allocated in the call that returns its first object. It counts
 * once the load has had each of its objects, and only an object's first use counts.
 */
#ifndef DMG_HEAP_WATCH_H
#define DMG_HEAP_WATCH_H

#include "heap/common.h"

#define MAX_WATCHED_SLABS   2048
#define MAX_WATCHED_OBJECTS 1024
#define MAX_WATCHED_ORDER   3
#define POINTER_TAG	    (0xffULL << 56)

const volatile __u32 page_shift;

__u32 phase = HEAP_PHASE_IDLE;
__u64 load_task;
struct heap_observations observations;

struct fresh_slab {
	u32 cache_number;
	u32 order;
	u32 object_size;
	u32 objects;
	struct heap_counter counter;
	u64 seen[MAX_WATCHED_OBJECTS / 64];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_WATCHED_SLABS);
	__type(key, u64);
	__type(value, struct fresh_slab);
} heap_slabs SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, HEAP_OBSERVED_CACHES);
	__type(key, u64);
	__type(value, u32);
} heap_numbers SEC(".maps");

/* The load registers itself, since its pid may differ outside its PID namespace. */
SEC("raw_tp")
int heap_enrol(void *ctx)
{
	load_task = bpf_get_current_pid_tgid();
	return 0;
}

INLINE struct secrets *secrets_if_load(void)
{
	return bpf_get_current_pid_tgid() == load_task ? get_secrets() : NULL;
}

INLINE u64 slab_start(u64 object, u32 order)
{
	return object >> (page_shift + order) << (page_shift + order);
}

INLINE struct heap_observed *observed_cache(u32 number)
{
	return &observations.caches[index_below(number, HEAP_OBSERVED_CACHES)];
}

/* Negative once there is no room for another. */
INLINE int number_of(u64 cache)
{
	u32 *known = bpf_map_lookup_elem(&heap_numbers, &cache);
	u32 number = observations.cache_count;

	if (known)
		return (int)*known;
	if (insert_element(&heap_numbers, &cache, &number))
		return -1;
	observations.cache_count++;

	struct heap_observed *observed = observed_cache(number);

	observed->objects = objects_per_slab(cache);
	bpf_probe_read_kernel_str(observed->name, sizeof(observed->name), (void *)name_of(cache));
	return (int)number;
}

GLOBAL_FUNC int watch_slab(u64 object, u64 cache)
{
	struct fresh_slab slab = { .order = slab_order(cache),
				   .object_size = object_size(cache),
				   .objects = objects_per_slab(cache) };
	u64 start = slab_start(object, slab.order);

	if (slab.order > MAX_WATCHED_ORDER || slab.objects > MAX_WATCHED_OBJECTS)
		return 0;

	int number = number_of(cache);

	if (number < 0)
		return 0;
	slab.cache_number = number;
	bpf_map_update_elem(&heap_slabs, &start, &slab, BPF_ANY);
	return 0;
}

/*
 * If this recently allocated page has become a slab of the cache, of the usual order, returns the
 * cache. The kmalloc tracepoint gives only a size, so `cache` is 0 there. Each page is taken once.
 */
GLOBAL_FUNC u64 take_recent_page(u32 index, u64 cache, u32 size)
{
	struct secrets *secrets = get_secrets();

	if (!secrets)
		return 0;

	struct recent_page *recent = &secrets->recent[index_below(index, RECENT_PAGES)];
	struct slab___heap *slab = (void *)recent->page;

	if (!slab)
		return 0;

	u64 owner = (u64)BPF_CORE_READ(slab, slab_cache);

	if (cache ? owner != cache :
		    object_size(owner) != size ||
			    !name_starts_with(owner, "kmalloc-", sizeof("kmalloc-") - 1))
		return 0;
	recent->page = 0;
	return recent->order == slab_order(owner) ? owner : 0;
}

GLOBAL_FUNC int count_object(u64 object, u32 size, u32 order)
{
	u64 start = slab_start(object, order);
	struct fresh_slab *slab = bpf_map_lookup_elem(&heap_slabs, &start);

	if (!slab || slab->order != order || slab->object_size != size)
		return false;

	u32 place = (object - start) / size;

	if (place >= slab->objects || test_and_set(slab->seen, MAX_WATCHED_OBJECTS / 64, place))
		return true;
	heap_counter_add(&slab->counter, place);
	if (slab->counter.length == slab->objects) {
		struct heap_observed *observed = observed_cache(slab->cache_number);

		observed->slabs++;
		observed->neighbours += heap_counter_neighbours(&slab->counter);
		bpf_map_delete_elem(&heap_slabs, &start);
	}
	return true;
}

/* A sheaf may be filled from several new slabs. It is a stack, so the object is from the last. */
INLINE void see_object(u64 object, u64 cache, u32 size)
{
	u64 grown = 0;

	if (!object)
		return;
	object |= POINTER_TAG;
	for (u32 i = 0; i < RECENT_PAGES; i++)
		grown = take_recent_page(i, cache, size) ?: grown;
	if (grown)
		watch_slab(object, grown);
	for (u32 order = 0; order <= MAX_WATCHED_ORDER; order++)
		if (count_object(object, size, order))
			break;
}

SEC("raw_tp/kmem_cache_alloc")
int heap_object(u64 *arguments)
{
	struct secrets *secrets = secrets_if_load();
	u64 cache = arguments[2];

	if (!secrets || phase != HEAP_PHASE_OBJECTS)
		return 0;
	secrets->any_cache = secrets->any_cache ?: cache;
	see_object(arguments[1], cache, object_size(cache));
	return 0;
}

SEC("raw_tp/kmalloc")
int heap_kmalloc(u64 *arguments)
{
	if (secrets_if_load() && phase == HEAP_PHASE_OBJECTS)
		see_object(arguments[1], 0, arguments[3]);
	return 0;
}

SEC("raw_tp/mm_page_free")
int heap_page_free(u64 *arguments)
{
	struct secrets *secrets = secrets_if_load();

	if (secrets && phase < HEAP_PHASE_OBJECTS && !(u32)arguments[1])
		secrets->last_freed = arguments[0];
	return 0;
}

SEC("raw_tp/mm_page_alloc")
int heap_page_alloc(u64 *arguments)
{
	struct secrets *secrets = secrets_if_load();
	struct recent_page given = { arguments[0], (u32)arguments[1] };
	u32 now = phase;

	if (!secrets || !given.page)
		return 0;
	if (now == HEAP_PHASE_OBJECTS)
		secrets->recent[index_below(secrets->recent_count++, RECENT_PAGES)] = given;
	if (given.order)
		return 0;
	if (now < HEAP_PHASE_OBJECTS && secrets->last_freed) {
		struct heap_reuse *reuse =
			&observations.pages[index_below(now, HEAP_PHASE_OBJECTS)];

		reuse->trials++;
		reuse->reused += secrets->last_freed == given.page;
	}
	secrets->last_freed = 0;
	return 0;
}

#endif
