/* SPDX-License-Identifier: GPL-2.0 */
/* What the readers of all IOMMU table formats have in common. */
#ifndef DMG_STATE_IOMMU_TABLE_H
#define DMG_STATE_IOMMU_TABLE_H

#include "lib/arch.h"
#include "lib/globals.h"

#define MAX_TABLE_LEVELS 5 /* of a CPU's table */

enum table_format {
	TABLE_UNREADABLE,
	TABLE_CPU,
	TABLE_KVM,
	TABLE_VIRTIO,
	TABLE_VTD,
	TABLE_AMD_V2,
	TABLE_AMD_V2_5_LEVELS,
	TABLE_AMD_V1,
	TABLE_GENERIC_AMD_V1, /* under the generic code that 6.19 brought */
	TABLE_GENERIC,	      /* its other formats: VT-d's two stages, and AMD's v2 */
	TABLE_SMMU,	      /* plus the number of the driver */
	TABLE_SMMU_UPPER = TABLE_SMMU + DMG_SMMU_DRIVERS, /* the same, for the highest iovas */
};

/* What the real page table has for a mapping. Callers rely on this order. */
enum pte_status {
	PTE_GONE,
	PTE_REPLACED, /* by an ordinary mapping, as copy-on-write does */
	PTE_IN_FLUX,  /* absent, but the page table is being rewritten */
	PTE_UNREADABLE,
	PTE_PRESENT,
};

/* A run of members in struct interval_tree_node, which one read can fetch. */
struct tree_node {
	u64 right;
	u64 left;
	u64 start;
	u64 last;
};

struct iommu_table {
	union {
		struct {
			u64 root;  /* the top table's kernel address, or 0 for a tree */
			u64 pfn;   /* this and the next two are the results of a read */
			u64 start; /* the first iova of the entry or the hole */
			u64 last;  /* and its last */
		};
		struct tree_node node; /* only during a read, which so needs little stack */
	};
	u32 levels;
	u32 format;

	/* Private to the readers. */
	union {
		struct {
			u64 leaf; /* the lowest table of the last walk, or 0 */
			u64 leaf_iova;
			u64 bias; /* an iova is in range if it fits in `width` bits with this added
				   */
			u32 width;
			union {
				u32 bits; /* on arm64, those that index a table below the top */
				u32 other_present_bits; /* on x86, how they differ from an IOMMU's
							 */
			};
		} radix;
		struct {
			u64 domain;
			u64 trace; /* what two descents must agree on */
			u64 next;  /* where the first mapping above the iova starts, or 0 */
			u32 first; /* a hash of the first descent's result */
			u32 locked;
		} tree;
	};
};

_Static_assert(sizeof(struct iommu_table) == 72, "it must have no padding, and fit on the stack");

INLINE void set_extent(struct iommu_table *table, u64 iova, u64 within)
{
	table->start = iova & ~within;
	table->last = iova | within;
}

#endif
