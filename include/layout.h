/* SPDX-License-Identifier: GPL-2.0 */
/* The running kernel's memory layout: measured by the daemon, constant for the BPF programs. */
#ifndef DMG_LAYOUT_H
#define DMG_LAYOUT_H

#include "types.h"

/* A page has a type when (page_type & mask) == value. */
struct dmg_page_type {
	__u32 mask;
	__u32 value;
};

/* Offsets in struct arm_smmu_domain. Both SMMU drivers define that name, so CO-RE cannot choose. */
struct dmg_smmu_domain {
	__u32 domain;
	__u32 table_ops;
};

#define DMG_SMMU_DRIVERS 2

/* Offsets in virtio-iommu's structures. They become known when its module is loaded. */
struct dmg_virtio_iommu {
	__u32 known;
	__s32 lock;  /* from the iommu_domain */
	__s32 tree;  /* the same */
	__s32 paddr; /* from a node of the tree */
};

struct dmg_layout {
	__u64 vmemmap;		/* address of the struct page of pfn 0 */
	__u64 direct_map;	/* virtual address of physical address 0 */
	__u64 address_mask;	/* the bits of a table entry that hold a physical address */
	__u64 preempt_count;	/* its per-CPU address, or 0 where the task holds it */
	__u32 interrupt_bits;	/* the bits of preempt_count that are set in an interrupt */
	__u32 inaccessible_bit; /* marks a PROT_NONE entry, which still has its page */
	__u32 page_shift;
	__u32 table_levels;
	struct dmg_page_type buddy;
	struct dmg_page_type table;
	struct dmg_page_type hugetlb;
	struct dmg_page_type slab;
	struct dmg_smmu_domain smmu[DMG_SMMU_DRIVERS];
};

/* Input and output of the calibration program. */
struct dmg_calibration {
	__u64 address; /* an inaccessible page of the daemon that starts with the magic */
	__u64 magic;
	__u64 pfn;
	__u64 ram_end;
	__u32 pipe_fd;	  /* a pipe that holds the same page */
	__u32 table_type; /* output: the page_type of a real page table */
	struct dmg_layout layout;
};

#endif
