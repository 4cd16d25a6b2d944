/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The walks over the IOMMUs' tables and over the mapping table. track.h has the one over a CPU's.
 * Each stops at a violation, for the core to report it, and the daemon calls again.
 */
#ifndef DMG_CORE_WALK_H
#define DMG_CORE_WALK_H

#include "core/old_domain.h"
#include "core/search.h"
#include "core/unmap.h"
#include "lib/iommu_group.h"

#define STEPS_IN_A_SLICE 2048

/*
 * A VM with a device has two entries for each of its pages. Saturating all their counts would make
 * as many suspects at its end.
 */
INLINE void adopt_iommu_entry(struct scratch *scratch, struct domain *domain, u64 token, u64 meta)
{
	u64 pfn = scratch->mapping.pfn;

	if ((meta & META_TOKENS) == token || is_counted_beside_an_entry(meta, token, pfn) ||
	    (domain->format == TABLE_KVM && page_is_ksm(page_of(pfn))))
		return;
	domain_note_window(domain, scratch->mapping.address);
	if (!(page_has_changed_hands(meta) && adopt_too_late(domain, pfn, token)) &&
	    (page_adopt(pfn, token) & META_COUNT) > META_ONE)
		return;
	count(domain->format == TABLE_KVM ? DMG_COUNT_KVM_MAPPED : DMG_COUNT_IOMMU_MAPPED, 1);
}

INLINE bool may_be_padding(struct scratch *scratch, const struct domain *domain)
{
	if (domain->pads || !domain->is_dma_api)
		return domain->pads;
	scratch->table = scratch->walked_table;
	return runs_to_wide_boundary(&scratch->table, scratch->mapping.address,
				     scratch->mapping.pfn);
}

INLINE void walk_iommu_entry(struct scratch *scratch, struct domain *domain, u64 iova, u64 pfn)
{
	const struct dmg_walks *walks = &state.walks;
	u64 meta = meta_read(pfn);
	bool cares = walk_cares_for(meta, walks->checks || walks->adopts_domain);

	if (meta_is_foreign(meta) || !(cares || walks->adopts_domain) ||
	    is_firmware_entry(iova, pfn << PAGE_SHIFT))
		return;
	/* vmalloc maps its own pages there unseen, so the entry of a live page proves nothing. */
	if (domain->format == TABLE_CPU &&
	    (!meta_is_in_search(meta) || page_state(pfn, meta, DMG_DOMAIN_KERNEL) == DMG_PAGE_LIVE))
		return;
	load_mapping(scratch, kind_of_domain(domain->address), domain->address, iova, pfn);
	/* Padding prolongs a segment, and only a tracked mapping tells the two apart. */
	if (pfn == walks->next_pfn && !scratch->mapping.entry && may_be_padding(scratch, domain))
		return;
	if (walks->adopts_domain)
		adopt_iommu_entry(scratch, domain, iommu_token(walks->domain, iova >> PAGE_SHIFT),
				  meta);
	if (cares)
		walk_meets_entry(scratch);
}

INLINE int next_domain(struct scratch *scratch)
{
	state.walks.domain++;
	state.walks.iova = 0;
	scratch->cursor.found = false;
	return LOOP_ON;
}

/* Its aliases are found by their slots, and only those without one by a walk. */
INLINE bool enter_kernel_domain(struct scratch *scratch, struct domain *domain)
{
	struct dmg_walks *walks = &state.walks;

	walks->adopts_domain = false;
	if (!walks->suspects || !READ_ONCE(slotless_aliases.highest))
		return false;
	walks->iova = walks->iova ?: -READ_ONCE(slotless_aliases.below_top);
	return walks->iova && open_if_alive(&scratch->walked_table, domain);
}

/* Returns whether there is anything to walk in it. */
INLINE bool enter_domain(struct scratch *scratch, struct domain *domain)
{
	struct dmg_walks *walks = &state.walks;

	if (!READ_ONCE(domain->ops))
		return false;
	if (domain->format == TABLE_CPU)
		return enter_kernel_domain(scratch, domain);
	if (!domain_is_readable(domain)) {
		if (walks->adopts)
			note_incomplete_domain(domain);
		return false;
	}
	if (!walks->iova)
		walks->adopts_domain = walks->adopts || domain->unadopted;
	if (!walks->adopts_domain && !walks->checks && !walks->suspects)
		return false;
	if (open_if_alive(&scratch->walked_table, domain))
		return true;
	/* A VM without a valid root has nothing to adopt: the hook sees its next one filled. */
	if (domain->format == TABLE_KVM)
		domain->unadopted = false;
	return false;
}

/* One entry or hole. scratch->cursor.found says that the domain's table is open. */
GLOBAL_FUNC int walk_iommu_step(struct scratch *scratch)
{
	struct dmg_walks *walks = &state.walks;
	struct domain *domain = domain_at(walks->domain);

	if (!scratch || !domain || scratch->violation.pages)
		return LOOP_STOP;
	if (!scratch->cursor.found && !enter_domain(scratch, domain))
		return next_domain(scratch);
	scratch->cursor.found = true;

	struct iommu_table *table = &scratch->walked_table;
	u64 iova = walks->iova;
	u64 last = iova | (PAGE_SIZE - 1);
	int status = iommu_table_read(table, iova);

	if (status == PTE_IN_FLUX) {
		walks->setbacks++;
		return LOOP_STOP;
	}
	if (status != PTE_PRESENT ||
	    !range_may_hold_ram(table->pfn, ((table->last - iova) >> PAGE_SHIFT) + 1))
		last = max_u64(table->last, last);
	else if (walks->adopts_domain || walks->checks || region_has_suspects(table->pfn))
		walk_iommu_entry(scratch, domain, iova, table->pfn);
	else
		last = min_u64(table->last, last + (~table->pfn % DMG_REGION_PAGES << PAGE_SHIFT));
	walks->next_pfn =
		status == PTE_PRESENT ? table->pfn + ((last - iova) >> PAGE_SHIFT) + 1 : 0;
	walks->iova = last + 1;
	if (last < (domain->format == TABLE_CPU ? READ_ONCE(slotless_aliases.highest) : ~0ULL))
		return LOOP_ON;
	if (walks->adopts_domain)
		domain->unadopted = false;
	return next_domain(scratch);
}

static long walk_iommu_callback(u32 iter, struct loop *loop)
{
	return stop_if(walk_iommu_step(loop->scratch));
}

INLINE void core_walk_iommu(struct scratch *scratch)
{
	struct loop loop = { scratch };

	scratch->cursor.found = false;
	bpf_loop(STEPS_IN_A_SLICE, walk_iommu_callback, &loop, 0);
}

INLINE u64 domain_of_group(struct iommu_group *group, bool is_default)
{
	return is_default ? (u64)BPF_CORE_READ(group, default_domain) :
			    (u64)BPF_CORE_READ(group, domain);
}

/* A domain leaves its group before it is freed, so one that is still there afterwards was alive. */
GLOBAL_FUNC int add_domain_of_group(u64 address, u32 is_default)
{
	struct iommu_group *group = (struct iommu_group *)address;

	if (!bpf_core_type_exists(struct iommu_domain_ops))
		return 0;

	u64 real = domain_of_group(group, is_default);

	if (!real || !(BPF_CORE_READ((struct iommu_domain *)real, type) & IOMMU_DOMAIN_PAGING))
		return 0;

	bool is_new = domain_id(real) == NO_DOMAIN;
	struct domain *domain = domain_at(domain_use(real));

	if (!domain)
		return 0;
	if (is_new && domain_of_group(group, is_default) != real)
		domain_end(domain);
	else if (domain->is_dma_api && iommu_group_pads(address))
		domain->pads = true;
	if (domain->address == real)
		domain->group = address;
	return 0;
}

INLINE void add_domains_of_group(int fd)
{
	if (!bpf_core_type_exists(struct iommu_domain_ops))
		return;

	u64 group = (u64)iommu_group_of_fd(fd);

	add_domain_of_group(group, true);
	add_domain_of_group(group, false);
}

/* The detail of an entry whose unmap was missed. Its token is left to the page's free. */
INLINE void drop_stale_detail(struct scratch *scratch)
{
	struct call_query query = { .pfn = scratch->mapping.pfn, .pages = 1 };

	if (!any_call_maps(&query) && confirm_mapping(scratch) == PTE_GONE)
		mapping_retract(&scratch->mapping);
}

GLOBAL_FUNC int review_mapping(struct scratch *scratch, u64 space, u64 address)
{
	if (!scratch || !mapping_get(space, address, &scratch->mapping))
		return 0;

	u64 pfn = scratch->mapping.pfn;
	int status = confirm_mapping(scratch);

	if (status >= PTE_UNREADABLE) {
		if (walk_cares_for(meta_read(pfn), state.walks.checks))
			walk_meets_entry(scratch);
		return 0;
	}
	if (scratch->mapping.flags & MAPPING_DETAIL) {
		drop_stale_detail(scratch);
		return 0;
	}
	if (status != PTE_IN_FLUX && prepare_to_drop(scratch, space) &&
	    drop_gone_mappings(scratch, space, address, 1U << slot_index(address)))
		count_drift(status == PTE_GONE);
	else
		page_search(pfn, SEARCH_RUNNING, SEARCH_WANTED);
	return 0;
}

/* Checks the chunk at scratch->cursor against the real table. `found` says that it may linger. */
INLINE void core_review(struct scratch *scratch)
{
	u64 space = scratch->origin.space;

	if (domain_find(space))
		check_device_events();
	for (u64 i = 0; i < DMG_CHUNK_PAGES; i++)
		review_mapping(scratch, space, scratch->cursor.start + (i << PAGE_SHIFT));
	if (scratch->cursor.found && !domain_find(space))
		mappings_drop(space, scratch->cursor.start, AND_THE_CHUNK, 0);
}

/* The output buffer of list_dangling. */
struct dmg_dangling dangling;

INLINE bool describe_dangling(struct scratch *scratch, u64 space, u64 address)
{
	if (!mapping_get(space, address, &scratch->mapping) ||
	    (scratch->mapping.flags & (MAPPING_REPORTED | MAPPING_EXCEPTED)) != MAPPING_REPORTED ||
	    confirm_mapping(scratch) < PTE_UNREADABLE)
		return false;

	const struct dmg_mapping *mapping = &scratch->mapping;
	u64 meta = meta_read(mapping->pfn);

	dangling.mapping = *mapping;
	dangling.page_state = page_state(mapping->pfn, meta, mapping->domain);
	if (!dangling.page_state && owner_state_of(meta) == OWNER_POOLED)
		dangling.page_state = DMG_PAGE_POOLED;
	dangling.profile =
		mapping->domain == DMG_DOMAIN_GPU ? profile_of_space(space) + 1 : pool_of(meta);
	if (!dangling.profile)
		return false;
	if (mapping->domain == DMG_DOMAIN_CPU)
		describe_task(&dangling.holder, (u64)mm_task(space));
	else
		describe_known_process(&dangling.holder, mapping->process, mapping->uid);
	return true;
}

#endif
