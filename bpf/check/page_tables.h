/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the real page tables, without their locks, to confirm a mapping or to find raw PTEs. */
#ifndef DMG_CHECK_PAGE_TABLES_H
#define DMG_CHECK_PAGE_TABLES_H

#include "state/iommu_tables.h"
#include "lib/kernel.h"
#include "state/mappings.h"

#define MAX_PTE_READS 32
#define TABLE_BITS    (PAGE_SHIFT - 3)

struct leaf {
	u64 entry;
	u64 ptep;  /* the entry's own address */
	u64 shift; /* the entry, or the hole, covers 1 << shift bytes */
};

INLINE u64 entry_in_use(u64 entry)
{
	return entry_has_page(entry, settings.layout.inaccessible_bit);
}

INLINE void find_leaf(u64 mm, u64 address, struct leaf *leaf)
{
	u64 table = (u64)BPF_CORE_READ((struct mm_struct *)mm, pgd);

#pragma unroll
	for (int level = MAX_TABLE_LEVELS - 1; level >= 0; level--) {
		if ((u32)level >= settings.layout.table_levels)
			continue;
		leaf->shift = PAGE_SHIFT + level * TABLE_BITS;
		leaf->ptep = table + (address >> leaf->shift & ((1ULL << TABLE_BITS) - 1)) * 8;
		leaf->entry = read_kernel_u64(leaf->ptep);
		if (!level || !entry_in_use(leaf->entry) || entry_is_huge(leaf->entry))
			return;
		table = settings.layout.direct_map + (leaf->entry & settings.layout.address_mask);
	}
}

INLINE u64 leaf_pfn(u64 entry, u64 shift, u64 address)
{
	u64 within = (1ULL << shift) - 1;

	return ((entry_address(entry, settings.layout.address_mask) & ~within) |
		(address & within)) >>
	       PAGE_SHIFT;
}

GLOBAL_FUNC int cpu_pte_status(u64 mm, u64 address, u64 pfn)
{
	struct leaf leaf = {};

	find_leaf(mm, address, &leaf);
	if (!entry_in_use(leaf.entry))
		return PTE_GONE;
	if (leaf_pfn(leaf.entry, leaf.shift, address) == pfn)
		return PTE_PRESENT;
	return entry_is_special(leaf.entry) ? PTE_GONE : PTE_REPLACED;
}

INLINE enum pte_status cpu_mapping_status(const struct dmg_mapping *mapping,
					  const struct space *space)
{
	int status = cpu_pte_status(mapping->space, mapping->address, mapping->pfn);
	u64 offset = mapping->address - READ_ONCE(space->move_from);

	/* mremap moves the PTE before its return hook moves the mapping. */
	if (status != PTE_PRESENT && offset < READ_ONCE(space->move_length))
		return cpu_pte_status(mapping->space, space->move_to + offset, mapping->pfn);
	return status;
}

/* Looks up the mapping in the real page table. Returns an enum pte_status. */
GLOBAL_FUNC int mapping_pte_status(const struct dmg_mapping *mapping)
{
	if (!mapping)
		return PTE_GONE;

	struct space *space = space_find(mapping->space);

	if (!space)
		return PTE_GONE;
	if (space->format != TABLE_CPU)
		return device_pte_status(mapping->space, space->format, mapping->address,
					 mapping->pfn);

	/* mprotect and mremap clear a PTE for a moment, with mmap_lock held for writing. */
	bool locked = true;

#pragma nounroll
	for (int try = 0; try < MAX_PTE_READS; try++) {
		enum pte_status status = cpu_mapping_status(mapping, space);

		if (status != PTE_GONE || !locked)
			return status;
		locked = mm_is_write_locked(mapping->space);
	}
	return PTE_IN_FLUX;
}

/* A PTE in an mm that no task uses any more harms nobody. */
INLINE bool mapping_is_ownerless(const struct dmg_mapping *mapping)
{
	return mapping->domain == DMG_DOMAIN_CPU && mm_is_ownerless(mapping->space);
}

/* Reads the PTEs of the chunk around the address. Returns the next address that may be mapped. */
GLOBAL_FUNC u64 read_run(struct run *run, u64 mm, u64 address, u32 huge_is_raw)
{
	struct leaf leaf = {};
	u32 present = 0;
	u32 raw = 0;

	if (!run)
		return ~0ULL;
	address = chunk_start(address);
	run->address = address;
	run->present = 0;
	run->raw = 0;
	find_leaf(mm, address, &leaf);

	if (leaf.shift == PAGE_SHIFT) {
		bpf_probe_read_kernel(run->pfns, sizeof(run->pfns), (void *)leaf.ptep);
		for (u32 i = 0; i < DMG_CHUNK_PAGES; i++) {
			u64 entry = run->pfns[i];

			present |= entry_in_use(entry) << i;
			raw |= entry_is_special(entry) << i;
			run->pfns[i] = leaf_pfn(entry, PAGE_SHIFT, 0);
		}
	} else if (entry_in_use(leaf.entry)) {
		for (u32 i = 0; i < DMG_CHUNK_PAGES; i++)
			run->pfns[i] = leaf_pfn(leaf.entry, leaf.shift, address) + i;
		present = (1U << DMG_CHUNK_PAGES) - 1;
		/* Huge entries have a special bit only from 6.12. */
		raw = huge_is_raw || entry_is_special(leaf.entry) ? present : 0;
	} else {
		return (address | ((1ULL << leaf.shift) - 1)) + 1;
	}
	run->present = present;
	run->raw = raw & present;
	return address + CHUNK_BYTES;
}

/* The pages of the chunk at the address that lie in [start, end), as bits. */
INLINE u32 pages_within(u64 address, u64 start, u64 end)
{
	u64 below = start > address ? (start - address) >> PAGE_SHIFT : 0;
	u64 until = end > address ? min_u64((end - address) >> PAGE_SHIFT, DMG_CHUNK_PAGES) : 0;

	return below < until ? (1U << until) - (1U << below) : 0;
}

#endif
