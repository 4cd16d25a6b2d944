// SPDX-License-Identifier: GPL-2.0
/* Weighs the stored orders and the observed allocations against each other. */
#include <string.h>

#include "base/util.h"
#include "heap/facts.h"
#include "heap/statistic.h"

/* Two fair shuffles of this many are the same ring once in 10^12. */
#define FEWEST_TO_COMPARE 16

enum cache_state {
	CACHE_SHUFFLED,
	CACHE_TOO_SMALL,
	CACHE_SINGLE,
	CACHE_UNDECIDED,
	CACHE_MISSING,
	CACHE_BROKEN,
	CACHE_SEQUENTIAL,
	CACHE_REPEATED,
	CACHE_STATES,
};

static const struct {
	const char *name;
	const char *defect;
} states[CACHE_STATES] = {
	[CACHE_SHUFFLED] = { "shuffled", NULL },
	[CACHE_TOO_SMALL] = { "too_small", NULL },
	[CACHE_SINGLE] = { "single_object", NULL },
	[CACHE_UNDECIDED] = { "inconclusive", NULL },
	[CACHE_MISSING] = { "missing", "has no order, so its slabs are sequential" },
	[CACHE_BROKEN] = { "broken", "has an order that is no permutation of its objects" },
	[CACHE_SEQUENTIAL] = { "sequential", "has an order that is more sequential than chance" },
	[CACHE_REPEATED] = { "repeated", "has the same order as an older cache" },
};

struct evidence {
	size_t stored[CACHE_STATES];
	size_t with_order;
	size_t defective;
	size_t seen_shuffled;
	size_t seen_sequential;
};

static enum cache_state state_of(const struct heap_cache *cache)
{
	enum order_kind kind = order_classify(cache->objects, cache->neighbours);

	if (cache->objects < 2)
		return CACHE_SINGLE;
	if (!cache->has_order)
		return CACHE_MISSING;
	if (!cache->is_permutation)
		return CACHE_BROKEN;
	if (kind == ORDER_SEQUENTIAL)
		return CACHE_SEQUENTIAL;
	if (cache->is_repeated && cache->objects >= FEWEST_TO_COMPARE)
		return CACHE_REPEATED;
	if (kind == ORDER_TOO_SMALL)
		return CACHE_TOO_SMALL;
	return kind == ORDER_SHUFFLED ? CACHE_SHUFFLED : CACHE_UNDECIDED;
}

bool cache_is_defective(const struct heap_cache *cache)
{
	return states[state_of(cache)].defect;
}

/* These are made, and shuffled, before the kernel has gathered entropy from any device. */
static bool has_early_name(const struct heap_cache *cache)
{
	return strstr(cache->name, "kmalloc-") || !strcmp(cache->name, "kmem_cache") ||
	       !strcmp(cache->name, "kmem_cache_node");
}

static void set_rate(json_object *object, const char *path, double part, double whole)
{
	char text[32];

	if (whole <= 0)
		return;
	snprintf(text, sizeof(text), "%.4f", part / whole);
	json_set(object, path, json_object_new_double_s(part / whole, text));
}

static void add_finding(json_object *heap, const char *kind, const char *cache, const char *defect,
			const char *remedy)
{
	json_object *finding = json_object_new_object();

	json_set_text(finding, "kind", kind);
	if (cache) {
		json_set_text(finding, "cache", cache);
		json_set_format(finding, "message", "the cache %s %s", cache, defect);
	} else {
		json_set_text(finding, "message", defect);
	}
	json_set_text(finding, "remedy", remedy);
	json_append(heap, "findings", finding);
}

/* The count of neighbours is left out, since it would reveal much of a short random_seq. */
static void add_orders(json_object *heap, const struct heap_facts *facts, struct evidence *evidence)
{
	size_t early = 0;

	json_set_flag(heap, "orders.built_in", facts->has_orders);
	json_set(heap, "orders.caches", json_object_new_array());
	for (size_t i = 0; i < facts->cache_count; i++) {
		const struct heap_cache *cache = &facts->caches[i];
		enum cache_state state = state_of(cache);
		json_object *entry = json_object_new_object();

		early += early == i && has_early_name(cache);
		evidence->stored[state]++;
		evidence->with_order += cache->has_order;
		evidence->defective += cache_is_defective(cache);
		json_set_text(entry, "name", cache->name);
		json_set_number(entry, "objects_per_slab", cache->objects);
		json_set_flag(entry, "early_boot", early > i);
		json_set_text(entry, "order", states[state].name);
		json_append(heap, "orders.caches", entry);
	}
	json_set_number(heap, "orders.early_boot", early);

	json_object *counts = json_set(heap, "orders.counts", json_object_new_object());

	for (int state = 0; state < CACHE_STATES; state++)
		json_set_number(counts, states[state].name, evidence->stored[state]);
}

static enum order_kind kind_of(const struct heap_observed *cache)
{
	return slabs_classify(cache->objects, cache->slabs, cache->neighbours);
}

static void add_allocations(json_object *heap, const struct heap_observations *seen,
			    struct evidence *evidence)
{
	double rates = 0;
	double chances = 0;
	int samples = 0;

	json_set_number(heap, "allocations.rounds", seen->rounds);
	json_set(heap, "allocations.caches", json_object_new_array());
	for (size_t i = 0; i < seen->cache_count; i++) {
		const struct heap_observed *cache = &seen->caches[i];
		double steps = (double)cache->slabs * cache->objects;
		enum order_kind kind = kind_of(cache);

		if (!cache->slabs || kind == ORDER_TOO_SMALL)
			continue;

		json_object *entry = json_object_new_object();

		evidence->seen_shuffled += kind == ORDER_SHUFFLED;
		evidence->seen_sequential += kind == ORDER_SEQUENTIAL;
		samples++;
		rates += cache->neighbours / steps;
		chances += neighbour_chance(cache->objects);
		json_set_text(entry, "name", cache->name);
		json_set_number(entry, "objects_per_slab", cache->objects);
		json_set_number(entry, "fresh_slabs", cache->slabs);
		set_rate(entry, "neighbour_rate", cache->neighbours, steps);
		set_rate(entry, "chance", neighbour_chance(cache->objects), 1);
		json_set_text(entry, "order", order_kind_name(kind));
		json_append(heap, "allocations.caches", entry);
	}
	json_set_number(heap, "allocations.independent_samples", samples);
	set_rate(heap, "allocations.neighbour_rate", rates, samples);
	set_rate(heap, "allocations.chance", chances, samples);
}

static void add_reuse(json_object *heap, const char *path, const struct heap_reuse *reuse)
{
	json_object *entry = json_set(heap, path, json_object_new_object());

	json_set_number(entry, "trials", reuse->trials);
	json_set_number(entry, "reused", reuse->reused);
	set_rate(entry, "rate", reuse->reused, reuse->trials);
}

static void add_defects(json_object *heap, const struct heap_facts *facts, bool with_orders)
{
	static const char remedy[] =
		"reboot, and if it comes back suspect the kernel's patches, its modules or its entropy at boot";
	const struct heap_observations *seen = &facts->observations;

	for (size_t i = 0; with_orders && i < facts->cache_count; i++) {
		enum cache_state state = state_of(&facts->caches[i]);

		if (states[state].defect)
			add_finding(heap, states[state].name, facts->caches[i].name,
				    states[state].defect, remedy);
	}
	for (size_t i = 0; i < seen->cache_count; i++)
		if (kind_of(&seen->caches[i]) == ORDER_SEQUENTIAL)
			add_finding(heap, "sequential_allocations", seen->caches[i].name,
				    "hands out the objects of fresh slabs in sequence", remedy);
}

/*
 * Why the protection is absent, or NULL. One cache seen shuffled is enough to doubt it, unless the
 * kernel cannot hold orders and most are sequential: bulk allocations pass unseen, and so their
 * reuse can look like a shuffle.
 */
static const char *why_absent(const struct heap_facts *facts, const struct evidence *evidence)
{
	bool is_outweighed =
		!facts->has_orders && evidence->seen_sequential > evidence->seen_shuffled;

	if (evidence->seen_shuffled && !is_outweighed)
		return NULL;
	if (!facts->has_orders)
		return evidence->seen_sequential ?
			       "the kernel is built without it, and fresh slabs hand out their objects in sequence" :
			       "the kernel is built without it";
	if (!evidence->with_order)
		return "it is built in, but no cache has an order";
	/* A single cache may be the only defective one. */
	return evidence->seen_sequential > 1 ?
		       "it is built in, but fresh slabs hand out their objects in sequence" :
		       NULL;
}

static const char *why_inconclusive(const struct evidence *evidence)
{
	if (!evidence->with_order)
		return "no cache has an order, yet fresh slabs look shuffled";
	if (evidence->defective || evidence->seen_sequential)
		return "it does not hold for every cache";
	if (!evidence->seen_shuffled)
		return "the orders are sound, but the bounded load saw too little of fresh slabs to show that they are followed";
	return NULL;
}

bool heap_add_verdict(json_object *heap, const struct heap_facts *facts)
{
	struct evidence evidence = {};

	/* These come first in the text. */
	json_set(heap, "freelist_randomization", NULL);
	json_set(heap, "reason", NULL);
	json_set(heap, "findings", json_object_new_array());
	add_orders(heap, facts, &evidence);
	add_allocations(heap, &facts->observations, &evidence);
	add_reuse(heap, "pages.kernel", &facts->observations.pages[HEAP_PHASE_KERNEL_PAGES]);
	add_reuse(heap, "pages.user", &facts->observations.pages[HEAP_PHASE_USER_PAGES]);

	const char *absent = why_absent(facts, &evidence);
	const char *doubt = absent ?: why_inconclusive(&evidence);

	json_set_text(heap, "freelist_randomization",
		      absent ? "absent" : (doubt ? "inconclusive" : "effective"));
	json_set_text(
		heap, "reason",
		doubt ?:
			"no cache has a defective order, and fresh slabs hand out their objects shuffled");
	if (absent)
		add_finding(
			heap, "absent", NULL, "slab freelists are not randomized",
			facts->has_orders ?
				"boot an unmodified kernel, and suspect this one's patches and modules" :
				"boot a kernel with CONFIG_SLAB_FREELIST_RANDOM=y");
	else
		add_defects(heap, facts, evidence.with_order);
	return json_length(json_at(heap, "findings"));
}
