// SPDX-License-Identifier: GPL-2.0
/* The related settings, each with its remedy. They are advice, and never findings. */
#include <string.h>

#include "base/util.h"
#include "heap/facts.h"

#define HIDDEN_KEY "to read it, dmguard needs CONFIG_KALLSYMS_ALL and kptr_restrict below 2; "

/* The remedy is NULL for a setting that is as it should be. */
static json_object *add(json_object *settings, const char *name, const char *state,
			const char *source, const char *remedy)
{
	json_object *setting = json_set(settings, name, json_object_new_object());

	json_set_text(setting, "state", state);
	if (source)
		json_set_text(setting, "source", source);
	if (remedy)
		json_set_text(setting, "remedy", remedy);
	return setting;
}

static void add_switch(json_object *settings, const char *name, struct heap_switch found,
		       const char *remedy, const char *if_unknown)
{
	if (found.state == HEAP_KEY_ON)
		add(settings, name, "on", found.source, NULL);
	else if (found.state == HEAP_KEY_OFF)
		add(settings, name, "off", found.source, remedy);
	else
		json_set_format(add(settings, name, "unknown", NULL, NULL), "remedy",
				"%sto turn it on, %s", if_unknown, remedy);
}

static bool some_cache_starts_with(const struct heap_facts *facts, const char *start)
{
	for (size_t i = 0; i < facts->cache_count; i++)
		if (!strncmp(facts->caches[i].name, start, strlen(start)))
			return true;
	return false;
}

static void add_partitions(json_object *settings, const struct heap_facts *facts)
{
	const char *name = "kmalloc_partitioning";

	if (some_cache_starts_with(facts, "kmalloc-rnd-") ||
	    some_cache_starts_with(facts, "kmalloc-part-"))
		add(settings, name, "on", "caches", NULL);
	else if (facts->partition_option)
		json_set_format(add(settings, name, "not_built", "caches", NULL), "remedy",
				"build with %s=y", facts->partition_option);
	else
		add(settings, name, "not_built", "caches",
		    "build Linux 6.6 or later with CONFIG_RANDOM_KMALLOC_CACHES=y, which newer kernels call CONFIG_KMALLOC_PARTITION_CACHES");
}

static void add_merging(json_object *settings, const struct heap_facts *facts)
{
	size_t merged = 0;

	for (size_t i = 0; i < facts->cache_count; i++)
		merged += facts->caches[i].is_merged;
	json_set_number(add(settings, "slab_merging", merged ? "on" : "off", "caches",
			    merged ? "boot with slab_nomerge" : NULL),
			"merged_caches", merged);
}

/* The weakest group gives the state. */
static json_object *add_iommu_state(json_object *settings, const struct iommu_groups *groups)
{
	if (groups->passthrough)
		return add(settings, "iommu", "passthrough", "sysfs",
			   "boot with iommu.passthrough=0 iommu.strict=1, and without iommu=pt");
	if (groups->lazy)
		return add(settings, "iommu", "lazy", "sysfs", "boot with iommu.strict=1");
	if (groups->strict)
		return add(settings, "iommu", "strict", "sysfs", NULL);
	if (groups->other)
		return add(
			settings, "iommu", "unknown", "sysfs",
			"no group has a domain for DMA; to ask for strict ones, boot with iommu.passthrough=0 iommu.strict=1");
	return add(settings, "iommu", "off", "sysfs",
		   "enable the IOMMU in the firmware, and on Intel boot with intel_iommu=on");
}

static void add_iommu(json_object *settings, const struct iommu_groups *groups)
{
	json_object *setting = add_iommu_state(settings, groups);

	json_set_number(setting, "groups.strict", groups->strict);
	json_set_number(setting, "groups.lazy", groups->lazy);
	json_set_number(setting, "groups.passthrough", groups->passthrough);
	json_set_number(setting, "groups.other", groups->other);
}

void heap_add_settings(json_object *heap, const struct heap_facts *facts)
{
	json_object *settings = json_set(heap, "settings", json_object_new_object());

	if (facts->has_hardening)
		add(settings, "freelist_hardening", "on", "btf", NULL);
	else
		add(settings, "freelist_hardening", "not_built", "btf",
		    "build with CONFIG_SLAB_FREELIST_HARDENED=y");
	if (facts->has_page_shuffling)
		add_switch(settings, "page_shuffling", facts->page_shuffling,
			   "boot with page_alloc.shuffle=1", "");
	else
		add(settings, "page_shuffling", "not_built", "btf",
		    "build with CONFIG_SHUFFLE_PAGE_ALLOCATOR=y, and boot with page_alloc.shuffle=1");
	add_partitions(settings, facts);
	add_merging(settings, facts);
	add_switch(settings, "init_on_alloc", facts->init_on_alloc, "boot with init_on_alloc=1",
		   HIDDEN_KEY);
	add_switch(settings, "init_on_free", facts->init_on_free, "boot with init_on_free=1",
		   HIDDEN_KEY);
	if (facts->has_page_table_check)
		add_switch(settings, "page_table_check", facts->page_table_check,
			   "boot with page_table_check=on", HIDDEN_KEY);
	else
		add(settings, "page_table_check", "not_built", "btf",
		    "build with CONFIG_PAGE_TABLE_CHECK=y, and boot with page_table_check=on");
	add_iommu(settings, &facts->iommu);
}
