/* SPDX-License-Identifier: GPL-2.0 */
/* Walks an IOMMU table that is made of pages of entries, as all are but virtio-iommu's. */
#ifndef DMG_STATE_IOMMU_RADIX_H
#define DMG_STATE_IOMMU_RADIX_H

#include "state/iommu/table.h"

#define MAX_IOMMU_LEVELS 6
#define ENTRY_SHIFT	 3

#define X86_IOMMU_PAGE_SHIFT 12
#define X86_IOMMU_TABLE_BITS 9
#define X86_IOMMU_PRESENT    3	       /* VT-d's second stage has only a read bit and a write bit */
#define KVM_PRESENT	     (1 << 11) /* its own bit: the hardware's also serve for MMIO and for aging */
#define SMMU_PRESENT	     1
#define SMMU_ADDRESS_MASK    0x0000fffffffff000ULL

/* An entry of AMD's v1 names the level of the table that it points to, or one of these. */
#define AMD_LEAF       0
#define AMD_SIZED_LEAF 7

INLINE u64 amd_next_level(u64 entry)
{
	return entry >> 9 & 7;
}

INLINE bool amd_points_to_table(u64 entry)
{
	return amd_next_level(entry) != AMD_LEAF && amd_next_level(entry) != AMD_SIZED_LEAF;
}

/* A sized leaf has ones in the low bits of its address, up to a zero at half of its size. */
INLINE u64 amd_offset_mask(u64 entry)
{
	u64 ones = entry | ((1ULL << X86_IOMMU_PAGE_SHIFT) - 1);

	return ones ^ (ones + 1);
}

INLINE bool has_amd_v1_entries(const struct iommu_table *table)
{
	return ARCH_HAS_VTD && bpf_core_type_exists(struct protection_domain) &&
	       (table->format == TABLE_AMD_V1 || table->format == TABLE_GENERIC_AMD_V1);
}

/* For 1 to 64 bits. */
INLINE u64 low_bits(u64 count)
{
	return ~0ULL >> (-count & 63);
}

INLINE u64 radix_bits(const struct iommu_table *table)
{
	return ARCH_HAS_SMMU ? table->radix.bits : X86_IOMMU_TABLE_BITS;
}

/* The iova bits that one entry covers, in a table that has this many levels from it down. */
INLINE u64 radix_shift(const struct iommu_table *table, u64 levels)
{
	return ENTRY_SHIFT + levels * radix_bits(table);
}

/* No branch, since the verifier would follow both for each level. */
INLINE u64 present_bits(const struct iommu_table *table)
{
	return ARCH_HAS_SMMU ? SMMU_PRESENT : table->radix.other_present_bits ^ X86_IOMMU_PRESENT;
}

INLINE u64 radix_address(u64 entry)
{
	return entry & (ARCH_HAS_SMMU ? SMMU_ADDRESS_MASK : settings.layout.address_mask);
}

INLINE int radix_found(struct iommu_table *table, u64 iova, u64 entry, u64 within)
{
	set_extent(table, iova, within);
	table->pfn = ((radix_address(entry) & ~within) | (iova & within)) >> PAGE_SHIFT;
	return PTE_PRESENT;
}

#define TOP_LEVELS    7ULL
#define TOP_IS_AMD_V1 8ULL
#define TOP_FLAGS     (TOP_LEVELS | TOP_IS_AMD_V1)
#define QUICK_LEVELS  5

/*
 * An open table in one word, or 0 if radix_read_page() cannot use it. It stays good for as long as
 * the table does not shrink, since one that grows keeps its old top for the low iovas.
 */
INLINE u64 radix_top(const struct iommu_table *table)
{
	if (table->format <= TABLE_VIRTIO || table->levels > QUICK_LEVELS ||
	    table->format >= TABLE_SMMU_UPPER || radix_bits(table) != X86_IOMMU_TABLE_BITS ||
	    table->radix.width > radix_shift(table, table->levels + 1))
		return 0;
	return table->root | table->levels | (has_amd_v1_entries(table) ? TOP_IS_AMD_V1 : 0);
}

/* The pfn of an entry of the smallest size, for a third of what radix_read() costs. Otherwise 0. */
INLINE u64 radix_read_page(u64 top, u64 iova)
{
	u64 levels = top & TOP_LEVELS;
	u64 table = top & ~TOP_FLAGS;
	u64 entry = 0;

	if (iova >> X86_IOMMU_PAGE_SHIFT >> levels * X86_IOMMU_TABLE_BITS)
		return 0;
#pragma unroll
	for (int level = QUICK_LEVELS - 1; level >= 0; level--) {
		u64 index = iova >> (X86_IOMMU_PAGE_SHIFT + level * X86_IOMMU_TABLE_BITS);

		if (level && barrier_val(levels) <= (u64)level)
			continue;
		entry = read_kernel_u64(table +
					index % (1U << X86_IOMMU_TABLE_BITS) * sizeof(entry));
		if (!(entry & (ARCH_HAS_SMMU ? SMMU_PRESENT : X86_IOMMU_PRESENT)) ||
		    (top & TOP_IS_AMD_V1 ? amd_next_level(entry) != (u64)level :
					   level && entry_is_huge(entry)))
			return 0;
		table = settings.layout.direct_map + radix_address(entry);
	}
	return radix_address(entry) >> PAGE_SHIFT;
}

INLINE int radix_read(struct iommu_table *table, u64 iova)
{
	u64 range = low_bits(table->radix.width);
	u64 levels = table->levels;
	u64 slot = table->root;

	if (!levels)
		goto in_flux;
	if (iova + table->radix.bias > range) {
		table->start = range + 1 - table->radix.bias;
		table->last = ~table->radix.bias;
		return PTE_GONE;
	}
	if (table->radix.leaf && !((iova ^ table->radix.leaf_iova) >> radix_shift(table, 2))) {
		slot = table->radix.leaf;
		range &= low_bits(radix_shift(table, 2));
		levels = 1;
	}
	slot += (iova & range) >> radix_shift(table, levels) << ENTRY_SHIFT;

#pragma nounroll
	for (int step = 0; step < MAX_IOMMU_LEVELS; step++) {
		u64 entry = read_kernel_u64(slot);
		u64 within = low_bits(radix_shift(table, levels));

		if (!(entry & present_bits(table))) {
			set_extent(table, iova, within);
			return PTE_GONE;
		}
		levels = barrier_val(levels - 1);
		if (has_amd_v1_entries(table)) {
			if (amd_next_level(entry) == AMD_SIZED_LEAF)
				return radix_found(table, iova, entry, amd_offset_mask(entry));
			if (amd_next_level(entry) == AMD_LEAF)
				return radix_found(table, iova, entry, within);
			/* Linux skips no level, so this page is no longer a table. */
			if (amd_next_level(entry) != levels)
				break;
		} else if (!levels || entry_is_huge(entry)) {
			/* These formats mark a huge entry with the same bit as their CPU. */
			return radix_found(table, iova, entry, within);
		}
		slot = settings.layout.direct_map + radix_address(entry);
		if (levels == 1) {
			table->radix.leaf = slot;
			table->radix.leaf_iova = iova;
		}
		slot += (iova & within) >> radix_shift(table, levels) << ENTRY_SHIFT;
	}
in_flux:
	set_extent(table, iova, PAGE_SIZE - 1);
	return PTE_IN_FLUX;
}

/* The address of the entry that the last read found, if that was of the smallest size. */
INLINE u64 radix_leaf_entry(const struct iommu_table *table, u64 iova)
{
	return table->radix.leaf +
	       ((iova & low_bits(radix_shift(table, 2))) >> radix_shift(table, 1) << ENTRY_SHIFT);
}

#endif
