/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The kernel lists no IOMMU domain that has no device. One that is older than the monitor is first
 * met at its next map, unmap, attach or end, and its pages may have new owners by then.
 */
#ifndef DMG_CORE_OLD_DOMAIN_H
#define DMG_CORE_OLD_DOMAIN_H

#include "core/search.h"

/* Bounds the hook at a domain's end. */
#define OLD_DOMAIN_STEPS (1U << 18)

INLINE bool no_map_was_missed(void)
{
	return !READ_ONCE(state.walks.iommu_was_unwatched) &&
	       !READ_ONCE(state.incomplete_domains) && !READ_ONCE(state.lost_calls) &&
	       !hook_losses(DMG_HOOK_IOMMU_MAP_ENTRY);
}

/*
 * Padding has no marks either, and part of a page may be unmapped while the rest stays. A table
 * whose root has a tag is newer than the monitor, and was filled while the hooks were switched off.
 */
INLINE bool unmarked_entries_are_old(const struct domain *domain)
{
	return domain->format != TABLE_KVM && !domain->is_dma_api && !domain->has_small_pages &&
	       no_map_was_missed() && !(domain->root_pfn && meta_read(domain->root_pfn) & META_TAG);
}

/* Returns whether the entry's page has become a suspect. */
INLINE bool adopt_too_late(const struct domain *domain, u64 pfn, u64 token)
{
	if (!domain->unadopted || !unmarked_entries_are_old(domain) ||
	    !page_has_changed_hands(page_adopt_too_late(pfn, token)))
		return false;
	announce_suspect(pfn, 0);
	return true;
}

/* The daemon's walk may get to the entry first, and its search would then come too late. */
INLINE bool old_entry_dangles(u64 domain, u64 iova, u64 pfn)
{
	u64 meta = meta_read(pfn);

	if (meta & META_SEARCH)
		return (meta & META_TOKENS) == iommu_token(domain_id(domain), iova >> PAGE_SHIFT);
	return page_has_changed_hands(meta) && !is_firmware_entry(iova, pfn << PAGE_SHIFT);
}

/* One entry or hole, from scratch->cursor.next. */
GLOBAL_FUNC int old_domain_step(struct scratch *scratch)
{
	if (!scratch)
		return LOOP_STOP;

	struct iommu_table *table = &scratch->walked_table;
	u64 iova = scratch->cursor.next;
	u64 last = iova | (PAGE_SIZE - 1);

	if (iommu_table_read(table, iova) != PTE_PRESENT ||
	    !range_may_hold_ram(table->pfn, ((table->last - iova) >> PAGE_SHIFT) + 1)) {
		last = max_u64(table->last, last);
	} else if (old_entry_dangles(scratch->origin.space, iova, table->pfn)) {
		scratch->cursor.found = true;
		return LOOP_STOP;
	}
	scratch->cursor.next = last + 1;
	return last == ~0ULL ? LOOP_STOP : LOOP_ON;
}

static long old_domain_callback(u32 iter, struct loop *loop)
{
	return stop_if(old_domain_step(loop->scratch));
}

/* No walk will come, so the first such entry is reported now. Nobody else uses a dying domain. */
INLINE void core_end_old_domain(struct scratch *scratch)
{
	struct domain *domain = domain_at(domain_use(scratch->origin.space));
	struct loop loop = { scratch };

	if (!domain_is_readable(domain) || !unmarked_entries_are_old(domain) ||
	    !open_if_alive(&scratch->walked_table, domain))
		return;
	scratch->cursor.next = 0;
	scratch->cursor.found = false;
	bpf_loop(OLD_DOMAIN_STEPS, old_domain_callback, &loop, 0);
	if (!scratch->cursor.found)
		return;
	load_mapping(scratch, DMG_DOMAIN_IOMMU, domain->address, scratch->cursor.next,
		     scratch->walked_table.pfn);
	accuse_suspect(scratch, meta_read(scratch->mapping.pfn), true);
}

#endif
