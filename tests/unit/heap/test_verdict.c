// SPDX-License-Identifier: GPL-2.0
#include "../unit.h"

#include "heap/facts.h"

#define SLABS 8

static struct heap_cache caches[4];
static struct heap_facts facts;
static json_object *heap;

static void observe(uint32_t number, uint32_t neighbours)
{
	facts.observations.caches[number] =
		(struct heap_observed){ "seen", 32, SLABS, SLABS * neighbours };
	facts.observations.cache_count = number + 1;
}

static int sound_kernel(void **state)
{
	static const char *const names[] = { "kmem_cache", "kmalloc-64", "filp", "kmalloc-late" };

	for (size_t i = 0; i < ARRAY_SIZE(caches); i++) {
		caches[i] = (struct heap_cache){
			.objects = 32, .neighbours = 2, .has_order = true, .is_permutation = true
		};
		snprintf(caches[i].name, sizeof(caches[i].name), "%s", names[i]);
	}
	facts = (struct heap_facts){ .caches = caches,
				     .cache_count = ARRAY_SIZE(caches),
				     .has_orders = true };
	observe(0, 2);
	heap = json_object_new_object();
	return 0;
}

static int release(void **state)
{
	json_object_put(heap);
	return 0;
}

static void assert_verdict(const char *verdict, const char *finding)
{
	assert_int_equal(heap_add_verdict(heap, &facts), finding != NULL);
	assert_string_equal(json_text_at(heap, "freelist_randomization"), verdict);

	json_object *findings = json_at(heap, "findings");

	assert_int_equal(json_length(findings), finding != NULL);
	if (finding)
		assert_string_equal(json_text_at(json_object_array_get_idx(findings, 0), "kind"),
				    finding);
}

static const char *setting(const char *path)
{
	heap_add_settings(heap, &facts);
	return json_text_at(json_at(heap, "settings"), path);
}

static void effective_takes_both_kinds_of_evidence(void **state)
{
	assert_verdict("effective", NULL);
	assert_int_equal(json_number_at(heap, "orders.early_boot"), 2);
	observe(0, 31);
	assert_verdict("inconclusive", "sequential_allocations");
	facts.observations.cache_count = 0;
	assert_verdict("inconclusive", NULL);
}

static void orders_that_are_not_followed_are_absent(void **state)
{
	observe(0, 31);
	observe(1, 30);
	assert_verdict("absent", "absent");
}

static void a_kernel_without_orders_has_one_finding(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(caches); i++)
		caches[i].has_order = false;
	facts.has_orders = false;
	assert_verdict("inconclusive", NULL);
	observe(0, 31);
	assert_verdict("absent", "absent");
	observe(1, 31);
	observe(2, 2);
	assert_verdict("absent", "absent");
	facts.observations.cache_count = 0;
	assert_verdict("absent", "absent");
}

static void small_caches_are_no_finding(void **state)
{
	caches[2] = (struct heap_cache){ .objects = 1 };
	caches[3].objects = 8;
	caches[3].neighbours = 7;
	caches[3].is_repeated = true;
	assert_verdict("effective", NULL);
	caches[3].is_permutation = false;
	assert_verdict("inconclusive", "broken");
}

static void partitions_are_known_by_both_names(void **state)
{
	assert_string_equal(setting("kmalloc_partitioning.state"), "not_built");
	snprintf(caches[1].name, sizeof(caches[1].name), "kmalloc-rnd-01-64");
	assert_string_equal(setting("kmalloc_partitioning.state"), "on");
	snprintf(caches[1].name, sizeof(caches[1].name), "kmalloc-part-01-64");
	assert_string_equal(setting("kmalloc_partitioning.state"), "on");
}

static void the_weakest_iommu_group_counts(void **state)
{
	assert_string_equal(setting("iommu.state"), "off");
	facts.iommu.strict = 5;
	assert_string_equal(setting("iommu.state"), "strict");
	assert_string_equal(setting("iommu.remedy"), "");
	facts.iommu.lazy = 1;
	assert_string_equal(setting("iommu.state"), "lazy");
	facts.iommu.passthrough = 1;
	assert_string_equal(setting("iommu.state"), "passthrough");
}

#define from_sound_kernel(test) cmocka_unit_test_setup_teardown(test, sound_kernel, release)

int main(void)
{
	const struct CMUnitTest tests[] = {
		from_sound_kernel(effective_takes_both_kinds_of_evidence),
		from_sound_kernel(orders_that_are_not_followed_are_absent),
		from_sound_kernel(a_kernel_without_orders_has_one_finding),
		from_sound_kernel(small_caches_are_no_finding),
		from_sound_kernel(partitions_are_known_by_both_names),
		from_sound_kernel(the_weakest_iommu_group_counts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
