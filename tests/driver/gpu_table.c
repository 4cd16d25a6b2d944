// SPDX-License-Identifier: GPL-2.0
/* The page table of a GPU that does not exist. No code but the driver's writes or reads it. */
#include <linux/vmalloc.h>

#include "buggy.h"

#define TABLE_ENTRIES 8192

struct gpu_table {
	bool is_stopped;
	unsigned long pfns[TABLE_ENTRIES]; /* 0 for no entry */
};

static bool holds_range(u64 address, u64 size)
{
	return size && PAGE_ALIGNED(address | size) &&
	       PHYS_PFN(address) + PHYS_PFN(size) <= TABLE_ENTRIES;
}

struct gpu_table *buggy_gpu_create(void)
{
	return vzalloc(sizeof(struct gpu_table));
}

/* Writes over any entries that are there. */
profiled int buggy_gpu_insert(struct gpu_table *table, u64 address, const unsigned long *pfns,
			      unsigned int count)
{
	if (table->is_stopped || !holds_range(address, PFN_PHYS(count)))
		return -EINVAL;
	memcpy(&table->pfns[PHYS_PFN(address)], pfns, count * sizeof(*pfns));
	return 0;
}

profiled int buggy_gpu_remove(struct gpu_table *table, u64 address, u64 size)
{
	if (!holds_range(address, size))
		return -EINVAL;
	memset(&table->pfns[PHYS_PFN(address)], 0, PHYS_PFN(size) * sizeof(*table->pfns));
	return 0;
}

/* The entries stay, but the GPU follows none of them again. */
profiled void buggy_gpu_stop(struct gpu_table *table)
{
	table->is_stopped = true;
}

profiled void buggy_gpu_destroy(struct gpu_table *table)
{
	vfree(table);
}

/* The frame that the GPU would reach, or 0. */
unsigned long buggy_gpu_translate(const struct gpu_table *table, u64 address)
{
	if (table->is_stopped || PHYS_PFN(address) >= TABLE_ENTRIES)
		return 0;
	return table->pfns[PHYS_PFN(address)];
}
