/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Takes the tokens of an IOMMU's entries off, at the entry of the call that unmaps them. Only the
 * real table knows their pages, and only until then.
 */
#ifndef DMG_CORE_IOMMU_UNMAP_H
#define DMG_CORE_IOMMU_UNMAP_H

#include "check/page_tables.h"

struct iommu_unmap {
	struct iommu_table table;
	u64 start;
	u64 next;
	u64 last;
	u64 matched;
	u64 domain_id;
	u32 awaits_adoption;
	u32 has_more;
};

/* These drivers remove all of a large entry whose first page is unmapped, and VFIO relies on it. */
INLINE bool unmaps_whole_entries(const struct iommu_table *table)
{
	return table->format >= TABLE_VTD && table->format <= TABLE_AMD_V1;
}

/*
 * The kernel stops at the first hole. Any other large entry that lies only partly in the range
 * keeps its tokens, which its free will mend.
 */
GLOBAL_FUNC int unmap_next_page(struct iommu_unmap *unmap)
{
	if (!unmap)
		return LOOP_STOP;

	struct iommu_table *table = &unmap->table;

	unmap->has_more = false;
	if (iommu_table_read(table, unmap->next) != PTE_PRESENT || table->start < unmap->start)
		return LOOP_STOP;
	if (table->last > unmap->last && !unmaps_whole_entries(table))
		return LOOP_STOP;

	u64 meta = page_unmap_begin(table->pfn,
				    iommu_token(unmap->domain_id, unmap->next >> PAGE_SHIFT),
				    unmap->awaits_adoption);
	u64 rest = (table->last - unmap->next) >> PAGE_SHIFT;

	if (meta & META_COUNT)
		unmap->matched++;
	if (meta_is_foreign(meta) && !range_may_hold_ram(table->pfn, rest + 1))
		unmap->next += rest << PAGE_SHIFT;
	unmap->next += PAGE_SIZE;
	unmap->has_more = unmap->next - 1 < max_u64(unmap->last, table->last);
	return unmap->has_more ? LOOP_ON : LOOP_STOP;
}

static long unmap_page_callback(u32 iter, struct iommu_unmap *unmap)
{
	return stop_if(unmap_next_page(unmap));
}

struct detail_drop {
	u64 space;
	u64 start;
	u64 end;
};

GLOBAL_FUNC int drop_details(const struct detail_drop *drop, u32 iter)
{
	if (!drop)
		return 0;

	u64 address = iter ? chunk_start(drop->start) + iter * CHUNK_BYTES : drop->start;

	mappings_drop(drop->space, address,
		      pages_within(chunk_start(address), drop->start, drop->end), 0);
	return 0;
}

static long detail_callback(u32 iter, struct detail_drop *drop)
{
	drop_details(drop, iter + 1);
	return LOOP_ON;
}

INLINE void count_iommu_unmap(u64 pages)
{
	if (pages) {
		count(DMG_COUNT_IOMMU_UNMAPPED, pages);
	} else if (!READ_ONCE(state.doubled)) {
		count(DMG_COUNT_UNMATCHED_UNMAPS, 1);
		wake_daemon(DMG_WAKEUP_UNMATCHED);
	}
}

GLOBAL_FUNC int drop_details_of(u64 space, u64 start, u64 end)
{
	struct detail_drop drop = { space, start, end };
	u64 more = chunk_number(end - 1) - chunk_number(start);

	drop_details(&drop, 0);
	if (more)
		bpf_loop(more, detail_callback, &drop, 0);
	return 0;
}

#define HAS_MORE 1ULL

/* Returns the iova at which it stopped, with HAS_MORE if that was for the limit. */
GLOBAL_FUNC u64 unmap_pages(u32 id, u64 start, u64 last, u64 next, u64 limit)
{
	struct iommu_unmap unmap = { .start = start, .next = next, .last = last, .domain_id = id };
	struct domain *domain = domain_at(id);

	unmap.awaits_adoption = READ_ONCE(state.walks.adopts) | (domain && domain->unadopted);
	if (domain && iommu_table_open(&unmap.table, domain->address, domain->format) &&
	    !unmap_next_page(&unmap))
		bpf_loop(limit - 1, unmap_page_callback, &unmap, 0);
	if (unmap.matched || next == start)
		count_iommu_unmap(unmap.matched);
	return unmap.next | (unmap.has_more & HAS_MORE);
}

/*
 * For a domain that can be read. Handles up to `limit` pages from `next` on, of a call that unmaps
 * [start, start + bytes). Returns where to go on, or 0.
 */
INLINE u64 unmap_by_table(u32 id, u64 start, u64 bytes, u64 next, u64 limit)
{
	struct domain *domain = domain_at(id);
	u64 stop = unmap_pages(id, start, start + bytes - 1, next, limit);
	u64 end = stop & ~HAS_MORE;

	if (end != next && domain && READ_ONCE(domain->tracked))
		drop_details_of(domain->address, next, end);
	return stop & HAS_MORE ? end : 0;
}

/* Other calls the kernel rejects or rounds, and a token that stays does no harm. */
INLINE bool unmaps_whole_pages(u64 iova, u64 bytes)
{
	return bytes && !((iova | bytes) & (PAGE_SIZE - 1));
}

#endif
