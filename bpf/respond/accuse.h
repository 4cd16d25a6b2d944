/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Adds a mapping that has been confirmed, scratch->mapping, to the violation: applies the policy,
 * makes sure that nobody else reports it too, and responds against its holder.
 */
#ifndef DMG_RESPOND_ACCUSE_H
#define DMG_RESPOND_ACCUSE_H

#include "check/stale.h"
#include "respond/stopped.h"
#include "respond/violation.h"

/*
 * Fills in scratch->mapping for an entry of a real table, from the mapping table if that has it.
 * Otherwise its `entry` is 0.
 */
INLINE void load_mapping(struct scratch *scratch, enum dmg_domain domain, u64 space, u64 address,
			 u64 pfn)
{
	if (mapping_get(space, address, &scratch->mapping) && scratch->mapping.pfn == pfn)
		return;
	scratch->mapping = (struct dmg_mapping){
		.space = space,
		.address = address,
		.pfn = pfn,
		.domain = domain,
		.flags = lies_in_a_domain(domain) ? MAPPING_DETAIL : 0,
	};
}

/* Tracks an IOMMU's entry that may be reported, if there is room, so that a slot remembers it. */
INLINE void track_for_alert(struct scratch *scratch)
{
	if (scratch->mapping.entry || !domain_find(scratch->mapping.space))
		return;
	scratch->origin = scratch->mapping;
	if (!(mapping_put(scratch, FILL_COPY) & NO_ROOM))
		scratch->mapping.entry = MAPPING_FILLED;
}

/* Only one of several who found the same tracked mapping succeeds. */
INLINE bool claim_mapping(struct scratch *scratch)
{
	return !scratch->mapping.entry ||
	       mapping_flag(&scratch->mapping, scratch->mapping.entry & SLOT_GRACE,
			    matched_flags(scratch));
}

/* Counts a violation that is only reported, whatever the mode. */
INLINE void note_minor(struct scratch *scratch, enum dmg_report_only report_only)
{
	if (!scratch->minor.pages++) {
		scratch->minor.mapping = scratch->mapping;
		scratch->minor.report_only = report_only;
	}
}

/*
 * Whether the violation should name scratch->mapping instead. Mappings are found in any order, but
 * an alert names the lowest page of the block. Among several holders it must name the same one each
 * time, or the next page's free would not fold into it.
 */
INLINE bool mapping_sorts_first(const struct scratch *scratch)
{
	const struct dmg_mapping *named = &scratch->violation.mapping;

	if (scratch->mapping.pfn == named->pfn)
		return scratch->mapping.domain == named->domain &&
		       scratch->mapping.space < named->space;
	return scratch->mapping.pfn < named->pfn &&
	       !((named->pfn ^ scratch->mapping.pfn) >> scratch->free_ctx.order % 64) &&
	       named->pfn - scratch->free_ctx.first_pfn < 1ULL << scratch->free_ctx.order;
}

/* Fills in scratch->past, for an alert that may come later. */
GLOBAL_FUNC int describe_free(struct scratch *scratch)
{
	if (!scratch || scratch->free_ctx.is_described)
		return 0;
	scratch->free_ctx.is_described = true;
	scratch->past.stack = scratch->stack;
	scratch->past.order = scratch->free_ctx.order;
	scratch->past.pool = scratch->free_ctx.pool;
	scratch->past.is_user_memory = scratch->free_ctx.is_user_memory;
	take_witness(&scratch->past.freer);
	take_visit(&scratch->past.visit);
	return 0;
}

/* Needs describe_free(). Without room the mapping does not count as found, and the search gets it.
 */
INLINE void grant_grace(struct scratch *scratch)
{
	u64 excepted = is_excepted(scratch) ? MAPPING_EXCEPTED : 0;
	u64 id = scratch->mapping.entry ? grace_enter(&scratch->mapping, &scratch->past) : 0;

	if (id && mapping_flag(&scratch->mapping, 0, id << SLOT_GRACE_SHIFT | excepted)) {
		note_occasion(id);
		scratch->free_ctx.awaits_unmap = true;
		return;
	}
	if (id)
		grace_leave(id);
	scratch->free_ctx.tokens -= META_ONE;
}

INLINE bool is_free_under_stopped_device(struct scratch *scratch)
{
	if (scratch->mapping.domain != DMG_DOMAIN_IOMMU || !free_is_for_stopped_device(scratch))
		return false;
	mapping_flag(&scratch->mapping, scratch->mapping.entry & SLOT_GRACE,
		     MAPPING_REPORTED | MAPPING_EXCEPTED);
	note_minor(scratch, DMG_STOPPED);
	return true;
}

INLINE bool may_get_grace(const struct scratch *scratch)
{
	return may_be_brief(scratch->mapping.domain) && !scratch->free_ctx.pool &&
	       !scratch->is_late && !(settings.has_policy_rules && scratch->policy_match.counter);
}

/* A grace's holder is killed last. Its exit would unmap the entries that are still to be settled.
 */
INLINE bool defer_holder(struct scratch *scratch)
{
	const struct dmg_mapping *deferred = &scratch->deferred;

	if (!scratch->occasions ||
	    (deferred->entry && (deferred->process != scratch->mapping.process ||
				 deferred->device != scratch->mapping.device ||
				 deferred->stack != scratch->mapping.stack)))
		return false;
	scratch->deferred = scratch->mapping;
	return true;
}

/* For the free in scratch->free_ctx. */
INLINE void accuse_free(struct scratch *scratch, bool confirmed)
{
	struct free_context *free_ctx = &scratch->free_ctx;

	if (scratch->mapping.flags & MAPPING_REPORTED || mapping_is_ownerless(&scratch->mapping) ||
	    (slot_grace(scratch->mapping.entry) && !scratch->is_late)) {
		free_ctx->mapped |= !(scratch->mapping.flags & MAPPING_EXCEPTED);
		return;
	}
	if (is_free_under_stopped_device(scratch))
		return;
	match_policy_on_free(scratch, true);
	free_ctx->mapped |= !is_excepted(scratch);
	if (may_get_grace(scratch)) {
		grant_grace(scratch);
		return;
	}
	/* An unproved profile leaves the mapping unflagged, so the allocator's free can act on it.
	 */
	if ((!scratch->unproved && !claim_mapping(scratch)) || take_exception(scratch))
		return;
	if (!free_ctx->fresh && scratch->violation.pages)
		scratch->violation.pages++;
	free_ctx->fresh = true;
	violation_open(scratch, &scratch->mapping, DMG_FREE_BEFORE_UNMAP,
		       scratch->can_hold && !is_excepted(scratch));
	if (mapping_sorts_first(scratch) && matched_mode(scratch) == scratch->violation.mode)
		scratch->violation.mapping = scratch->mapping;
	if (!defer_holder(scratch))
		violation_add_holder(scratch, confirmed);
}

INLINE void add_deferred_holder(struct scratch *scratch)
{
	if (!scratch->occasions || !scratch->deferred.entry)
		return;
	scratch->mapping = scratch->deferred;
	scratch->deferred.entry = 0;
	match_policy_on_free(scratch, true);
	violation_add_holder(scratch, (scratch->mapping.flags & MAPPING_DETAIL) != 0);
}

INLINE void open_minor_violation(struct scratch *scratch)
{
	scratch->mapping = scratch->minor.mapping;
	match_policy_on_free(scratch, true);
	if (take_exception(scratch))
		return;
	violation_open(scratch, &scratch->mapping, DMG_FREE_BEFORE_UNMAP,
		       scratch->minor.report_only == DMG_BRIEF && scratch->can_hold);
	violation_set_report_only(&scratch->violation, scratch->minor.report_only);
	scratch->violation.pages = scratch->minor.pages;
	if (scratch->minor.report_only != DMG_CLOSING)
		violation_add_holder(scratch, (scratch->mapping.flags & MAPPING_DETAIL) != 0);
}

/* Sets the scratch up to accuse for the free in scratch->past, of the page in scratch->mapping. */
INLINE void enter_past_free(struct scratch *scratch)
{
	u32 order = scratch->past.order % 64;

	scratch->is_late = true;
	scratch->stack = scratch->past.stack;
	scratch->free_ctx = (struct free_context){
		.first_pfn = scratch->mapping.pfn >> order << order,
		.order = order,
		.pool = scratch->past.pool,
		.is_user_memory = scratch->past.is_user_memory,
	};
}

/* Completes the violation of a free. If there is none, the minor violations become one. */
GLOBAL_FUNC int finish_free_violation(struct scratch *scratch)
{
	if (!scratch)
		return 0;
	add_deferred_holder(scratch);
	if (!scratch->violation.pages && scratch->minor.pages)
		open_minor_violation(scratch);
	scratch->violation.order = scratch->free_ctx.order;
	scratch->violation.profile = scratch->free_ctx.pool;
	scratch->violation.free_stack = scratch->stack;
	return 0;
}

/* For a page that must not be mapped. `result` is from check_map(). */
GLOBAL_FUNC int accuse_map(struct scratch *scratch, u32 result, u32 confirmed)
{
	if (!scratch)
		return 0;

	match_policy_on_map(scratch);
	if (take_exception(scratch))
		return 0;

	bool first = !scratch->violation.pages;

	violation_open(scratch, &scratch->mapping, DMG_MAP_AFTER_FREE, scratch->can_hold);
	if (first) {
		scratch->violation.page_state = (u8)result;
		violation_set_report_only(&scratch->violation, result_report_only(result));
		violation_add_history(&scratch->violation);
		if ((u8)result == DMG_PAGE_POOLED || (u8)result == DMG_PAGE_OTHER_CLIENT)
			scratch->violation.profile = pool_of(meta_read(scratch->mapping.pfn));
	} else {
		scratch->violation.pages++;
	}
	return violation_add_holder(scratch, confirmed);
}

/* The same, for an entry that exists and so may have been reported already. */
INLINE void accuse_installed_map(struct scratch *scratch, u32 result, bool confirmed)
{
	if (mapping_is_ownerless(&scratch->mapping))
		return;
	if (result_refuses(result) && map_is_for_stopped_device(scratch)) {
		result |= DMG_STOPPED << RESULT_REPORT_ONLY_SHIFT;
		mapping_flag(&scratch->mapping, 0, MAPPING_EXCEPTED);
	}
	match_policy_on_map(scratch);
	if (claim_mapping(scratch))
		accuse_map(scratch, result, confirmed);
}

/* Whether the gate should refuse scratch->mapping. */
INLINE bool map_is_refused(struct scratch *scratch, u32 result)
{
	if (!result_refuses(result) || map_is_for_stopped_device(scratch))
		return false;
	match_policy_on_map(scratch);
	return !is_excepted(scratch);
}

/* A refused call has mapped nothing, so no holder is killed. */
INLINE void accuse_refused_map(struct scratch *scratch, u32 result)
{
	scratch->can_hold = true;
	scratch->refused = true;
	accuse_map(scratch, result, true);
}

#endif
