/* SPDX-License-Identifier: GPL-2.0 */
/* Where the running kernel keeps things: measured by the daemon, constant for the BPF programs. */
#ifndef DMG_LAYOUT_H
#define DMG_LAYOUT_H

#include "types.h"

/* A page has a type when (page_type & mask) == value. */
struct dmg_page_type {
	__u32 mask;
	__u32 value;
};

/* Offsets in the domain of an Arm SMMU driver. Its two drivers use one name for two types. */
struct dmg_smmu_domain {
	__u32 domain;
	__u32 table_ops;
};

#define DMG_SMMU_DRIVERS 2

struct dmg_layout {
	__u64 vmemmap;		/* address of the struct page of frame 0 */
	__u64 direct_map;	/* virtual address of physical address 0 */
	__u64 address_mask;	/* the bits of a table entry that hold a physical address */
	__u64 preempt_count;	/* its per-CPU address, where it is no part of the task; else 0 */
	__u32 interrupt_bits;	/* those of the count that say an interrupt is being served */
	__u32 inaccessible_bit; /* marks an entry that names a page but allows no access */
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
	__u32 table_type; /* out: page_type of a real page table */
	struct dmg_layout layout;
};

#endif
