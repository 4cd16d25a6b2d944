/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the real page tables, without their locks, to confirm a mapping or to find raw PTEs. */
#ifndef DMG_CHECK_PAGE_TABLES_H
#define DMG_CHECK_PAGE_TABLES_H

#include "lib/context.h"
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

/*
 * Whether an absent PTE may be back in a moment. mprotect and mremap clear one, and fork copies
 * one, with mmap_lock held for writing. The running task is doing none of these.
 */
INLINE bool mm_is_in_flux(u64 mm)
{
	struct task_struct *task = (struct task_struct *)(mm_writer(mm) & ~7ULL);

	/* The mm may have ended unseen, and its memory may then look locked for ever. */
	return task && (u64)BPF_CORE_READ(task, mm) == mm &&
	       (task != current_task() || interrupt_level());
}

INLINE enum pte_status iommu_pte_status(struct iommu_table *table, u64 iova, u64 pfn)
{
	int status = iommu_table_read(table, iova);

	return status == PTE_PRESENT && table->pfn != pfn ? PTE_GONE : status;
}

/* Looks up scratch->mapping in the real page table. Returns an enum pte_status. */
GLOBAL_FUNC int confirm_mapping(struct scratch *scratch)
{
	if (!scratch)
		return PTE_GONE;

	const struct dmg_mapping *mapping = &scratch->mapping;

	if (mapping->flags & MAPPING_DETAIL) {
		struct domain *domain = domain_find(mapping->space);

		if (!domain || !open_if_alive(&scratch->table, domain))
			return PTE_GONE;
		return iommu_pte_status(&scratch->table, mapping->address, mapping->pfn);
	}
	if (mapping->domain != DMG_DOMAIN_CPU)
		return PTE_UNREADABLE;

	bool in_flux = true;

#pragma nounroll
	for (int try = 0; try < MAX_PTE_READS; try++) {
		int status = cpu_pte_status(mapping->space, mapping->address, mapping->pfn);

		if (status != PTE_GONE || !in_flux)
			return status;
		in_flux = mm_is_in_flux(mapping->space);
	}
	return PTE_IN_FLUX;
}

/* Where an IOMMU's token leads. */
struct place {
	u64 domain;
	u64 iova;
};

/*
 * Looks for the pfn at the place that the token names. PTE_REPLACED means that the domain has
 * ended, and PTE_IN_FLUX that there is no telling.
 */
INLINE enum pte_status look_at_place(struct iommu_table *table, u64 token, u64 pfn,
				     struct place *place)
{
	u64 number = iommu_place_of(token);
	struct domain *domain = domain_at(number >> PLACE_IOVA_BITS);
	u64 unsure = 0;

	if (!domain || !domain_is_readable(domain) || !open_if_alive(table, domain))
		return PTE_REPLACED;
	place->domain = domain->address;
#pragma nounroll
	for (u32 turn = 0; turn < LOW_WINDOWS + DOMAIN_WINDOWS; turn++) {
		u64 window = window_in_turn(domain, turn);

		if (window == NO_WINDOW)
			break;
		place->iova =
			(window << PLACE_IOVA_BITS | (number & ((1ULL << PLACE_IOVA_BITS) - 1)))
			<< PAGE_SHIFT;

		int status = iommu_pte_status(table, place->iova, pfn);

		if (status == PTE_PRESENT)
			return status;
		unsure |= status;
	}
	return unsure || domain->more_windows ? PTE_IN_FLUX : PTE_GONE;
}

/*
 * Whether the word is this token and one more, of a chunk or of an entry of the page. A blind word
 * may add up by chance.
 */
GLOBAL_FUNC int is_counted_beside_an_entry(u64 meta, u64 token, u64 pfn)
{
	u64 other = (meta & META_TOKENS) - token;
	struct iommu_table table = {};
	struct place place;

	return !(meta & META_BLIND) && meta_has_one_mapping(other) &&
	       (chunk_by_key(MAIN_TABLE, other >> META_SUM_SHIFT) ||
		look_at_place(&table, other, pfn, &place) == PTE_PRESENT);
}

/*
 * A kernel thread may go on using an mm that its tasks have left, as vhost's does. So only the
 * kernel's own areas, which have no file, are excused before the last user has gone.
 */
INLINE bool mapping_is_ownerless(const struct dmg_mapping *mapping)
{
	return mapping->domain == DMG_DOMAIN_CPU && mm_is_ownerless(mapping->space) &&
	       (!mapping->device || !mm_has_users(mapping->space));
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
