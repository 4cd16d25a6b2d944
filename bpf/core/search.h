/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The search for suspects, which is part of every walk that the daemon makes:
 *
 * 1. Each suspect becomes SEARCH_RUNNING, except those that a call in flight maps.
 * 2. The real tables are walked. An entry for a suspect makes it SEARCH_FOUND, and accuses.
 * 3. A suspect that is still SEARCH_RUNNING is innocent, and its word is reset.
 *
 * Whatever maps a page meanwhile takes it out of the search. A walk that meets an entry of a free
 * page accuses nobody at once, since it cannot read both at one instant. It makes the page a
 * suspect.
 */
#ifndef DMG_CORE_SEARCH_H
#define DMG_CORE_SEARCH_H

#include "respond/accuse.h"

/* How long a map call that found no slot is taken to be in flight, at most. */
#define OVERFLOW_NS (30 * NS_PER_SECOND)

/* An entry that a profile lets its pool keep. */
INLINE bool may_dangle(const struct dmg_mapping *mapping, u64 meta)
{
	return owner_state_of(meta) == OWNER_POOLED &&
	       check_pool(detail_of(meta), DMG_PAGE_POOLED, mapping) == DMG_PAGE_LIVE;
}

INLINE void accuse_past_free(struct scratch *scratch, bool confirmed)
{
	enter_past_free(scratch);
	accuse_free(scratch, confirmed);
	finish_free_violation(scratch);
}

/* scratch->mapping is an entry of a suspect, and was there when the word was `meta`. */
GLOBAL_FUNC int accuse_suspect(struct scratch *scratch, u64 meta, u32 confirmed)
{
	if (!scratch || mapping_is_spoken_for(&scratch->mapping) ||
	    scratch->mapping.flags & MAPPING_UNTRUSTED || may_dangle(&scratch->mapping, meta) ||
	    mapping_report_only(&scratch->mapping))
		return 0;

	struct dmg_mapping *mapping = &scratch->mapping;
	u32 found = page_state(mapping->pfn, meta, mapping->domain);

	/* The page has a new owner, who may have made this entry unseen. */
	if (found == DMG_PAGE_LIVE && owner_state_of(meta) != OWNER_POOLED &&
	    maps_were_skipped(mapping->domain)) {
		count_loss(DMG_COUNT_UNDECIDED);
		return 0;
	}
	if (!scratch->violation.pages && !recall_free(mapping->pfn, &scratch->past))
		scratch->past = (struct past_free){ .is_user_memory = true };
	if (mapping->flags & MAPPING_DETAIL)
		track_for_alert(scratch);
	scratch->is_late = true;
	scratch->can_hold = (meta & META_HELD) != 0;
	/* With neither the free nor the map seen, all that is known is what the page is now. */
	if (scratch->past.freer.boot_time_ns || mapping->stack || found == DMG_PAGE_LIVE ||
	    found == DMG_PAGE_QUARANTINED)
		accuse_past_free(scratch, confirmed);
	else
		accuse_installed_map(scratch, found, confirmed);
	/* Such a page is never held, so the search goes on as if it had found nothing. */
	if (scratch->violation.pages && scratch->violation.report_only == DMG_STOPPED &&
	    (meta & META_SEARCH) == SEARCH_RUNNING)
		page_search(mapping->pfn, SEARCH_FOUND, SEARCH_RUNNING);
	return 0;
}

/* The page is read again after the word is changed, so a map by its next owner ends the doubt. */
GLOBAL_FUNC int suspect_if_freed(u64 pfn, u32 domain)
{
	if (page_state(pfn, meta_read(pfn), domain) == DMG_PAGE_LIVE)
		return 0;
	raise_suspect(pfn);
	if (page_state(pfn, meta_read(pfn), domain) == DMG_PAGE_LIVE &&
	    page_search(pfn, SEARCH_WANTED, SEARCH_NONE) & META_SEARCH)
		count_loss(DMG_COUNT_UNDECIDED);
	return 0;
}

/* Whether a walk has any business with an entry for a page with this word. */
INLINE bool walk_cares_for(u64 meta, bool checks)
{
	if (meta_is_in_search(meta))
		return true;
	return checks && !meta_is_foreign(meta) && !(meta & META_REPORTED) &&
	       (meta & META_SEARCH || !(meta & META_MAPPED) || state.walks.checks_marked);
}

/* Does for an entry whose map call may have been skipped what page_map() would have done. */
INLINE bool end_doubt_if_remapped(u64 pfn, u32 domain)
{
	u64 meta = meta_read(pfn);

	if (meta & META_REPORTED || owner_state_of(meta) == OWNER_POOLED ||
	    page_state(pfn, meta, domain) != DMG_PAGE_LIVE || !maps_were_skipped(domain))
		return false;
	if (page_search(pfn, meta & META_SEARCH, SEARCH_NONE) & META_SEARCH)
		count_loss(DMG_COUNT_UNDECIDED);
	return true;
}

/* Whether a grace for this entry of a suspect would not be over yet. */
GLOBAL_FUNC int unmap_may_follow(const struct dmg_mapping *mapping)
{
	struct past_free free = {};

	return mapping && recall_free(mapping->pfn, &free) && !free.pool &&
	       !grace_is_over(&free, least_grace_ns(mapping));
}

/* A walk has met the entry in scratch->mapping. */
INLINE int walk_meets_entry(struct scratch *scratch)
{
	const struct dmg_mapping *mapping = &scratch->mapping;
	u64 meta = meta_read(mapping->pfn);

	if (!(meta & META_SEARCH)) {
		if (!mapping_is_spoken_for(mapping) && !may_dangle(mapping, meta))
			suspect_if_freed(mapping->pfn, mapping->domain);
		return 0;
	}
	if (end_doubt_if_remapped(mapping->pfn, mapping->domain) || !meta_is_in_search(meta))
		return 0;
	/* An entry that may dangle must not keep the page held. */
	if (mapping->flags & MAPPING_DETAIL && mapping->flags & MAPPING_EXCEPTED)
		return 0;

	if (may_be_brief(mapping->domain) && unmap_may_follow(mapping)) {
		page_search(mapping->pfn, SEARCH_RUNNING, SEARCH_WANTED);
		wake_daemon(DMG_WAKEUP_WALK);
		return 0;
	}

	int status = confirm_mapping(scratch);

	meta = page_search(mapping->pfn, SEARCH_RUNNING,
			   status < PTE_UNREADABLE ? SEARCH_WANTED : SEARCH_FOUND);
	if (status >= PTE_UNREADABLE && meta_is_in_search(meta) && !(meta & META_REPORTED))
		accuse_suspect(scratch, meta, status == PTE_PRESENT);
	return 0;
}

/* The parts of a walk that could find a mapping of this page. */
INLINE u64 walk_needed_for(u64 meta)
{
	return (meta & META_TOKENS ? DMG_WALK_IOMMU : 0) |
	       (meta & META_TRACKED ? DMG_WALK_TRACKED : 0) |
	       (meta & META_UNLISTED ? DMG_WALK_CPU | DMG_WALK_TRACKED : 0);
}

struct sweep {
	u64 pfn;
	u64 ends;
	u64 walk; /* the parts that are needed, or at the end those that were completed */
};

INLINE void end_search_of(u64 pfn, u64 meta, u64 completed)
{
	if (walk_needed_for(meta) & ~completed || (meta & META_BLIND && page_may_be_in_unmap(pfn)))
		page_search(pfn, SEARCH_RUNNING, SEARCH_WANTED);
	meta = page_search_end(pfn);
	if ((meta & META_SEARCH) == SEARCH_WANTED) {
		flag_suspect_region(pfn);
		wake_daemon(DMG_WAKEUP_RECHECK);
		return;
	}
	if ((meta & (META_SEARCH | META_REPORTED)) == SEARCH_RUNNING)
		count(DMG_COUNT_SUSPECTS_CLEARED, 1);
	forget_free(pfn);
}

GLOBAL_FUNC int sweep_page(struct sweep *sweep, u32 iter)
{
	u64 pfn = sweep ? sweep->pfn + iter : 0;
	u64 meta = meta_read(pfn);

	if (!sweep || !(meta & META_SEARCH))
		return 0;
	if (sweep->ends) {
		end_search_of(pfn, meta, sweep->walk);
		return 0;
	}
	/* A daemon that died may have left any state. */
	sweep->walk |= walk_needed_for(page_search(pfn, meta & META_SEARCH, SEARCH_RUNNING));
	state.walks.suspects++;
	return 0;
}

static long sweep_callback(u32 iter, struct sweep *sweep)
{
	sweep_page(sweep, iter);
	return LOOP_ON;
}

/* Begins or ends the search in one region. Returns sweep.walk. */
GLOBAL_FUNC int sweep_region(u64 first_pfn, u32 ends, u64 completed)
{
	struct sweep sweep = { first_pfn, ends, completed };
	u64 overflowed_at = READ_ONCE(state.overflowed_at);

	if (overflowed_at && bpf_ktime_get_boot_ns() - overflowed_at < OVERFLOW_NS)
		sweep.walk = 0;
	sweep_page(&sweep, 0);
	sweep.pfn++;
	bpf_loop(DMG_REGION_PAGES - 1, sweep_callback, &sweep, 0);
	return sweep.walk & DMG_WALK_ALL;
}

static long spare_page_callback(u32 iter, u64 *first_pfn)
{
	if (meta_read(*first_pfn + iter) & META_SEARCH)
		page_search(*first_pfn + iter, SEARCH_RUNNING, SEARCH_WANTED);
	return LOOP_ON;
}

/* A move in flight may take any page's PTE to where the walk has been. */
GLOBAL_FUNC int spare_pages_of(struct map_call *call)
{
	if (!call || (READ_ONCE(call->state) & CALL_STATUS) != CALL_IN_FLIGHT)
		return 0;

	u64 first_pfn = call->mapping.pfn;

	if (call->function < MAP_MOVE)
		bpf_loop(min_u64(call->pages, MAX_LOOPS), spare_page_callback, &first_pfn, 0);
	else if (call->function == MAP_MOVE && has_unlisted_mappings(call->mapping.space))
		atomic_fetch_add(&state.hops, 1);
	return 0;
}

static long spare_callback(u32 index, void *unused)
{
	spare_pages_of(call_at(index));
	return LOOP_ON;
}

INLINE void spare_calls_in_flight(void)
{
	bpf_loop(settings.last_call + 1, spare_callback, NULL, 0);
}

#endif
