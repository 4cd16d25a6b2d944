/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Checks a free for free-before-unmap. Every block is first screened, which reads only its page
 * metadata and mapcount. The few that may be mapped are suspects: their mappings are looked up, and
 * each is confirmed in the real page table.
 *
 * Invariant: a freed page has no mapping. To race safely with a map call, the free passes a full
 * barrier before it reads the metadata: the final put or, for a tail without a refcount, the
 * setting of TAG_FREED. pending_map.h is the other side.
 */
#ifndef DMG_CORE_FREE_H
#define DMG_CORE_FREE_H

#include "core/pending_map.h"
#include "respond/ordinary.h"

/* The fast path, and all that most frees cost: one read of the metadata and no write. */
INLINE bool free_needs_no_check(u64 pfn)
{
	struct meta_group *group = boot_group(pfn);

	return group && (READ_ONCE(group->meta[index_below(pfn, DMG_GROUP_PAGES)]) & ~META_OWNER) ==
				TAG_FREED;
}

struct screening {
	u64 pfn;
	u64 pages;
	u64 suspect;
};

GLOBAL_FUNC int screen_group(struct screening *screening, u32 iter)
{
	if (!screening)
		return 0;

	u64 pfn = screening->pfn + iter * DMG_GROUP_PAGES;
	u64 pages = screening->pages;
	struct meta_group *group = meta_group(pfn);
	u64 seen = 0;

	if (!group) {
		add_late_metadata(pfn);
		group = meta_group(pfn);
		if (!group)
			return 0;
	}
	if (pages >= DMG_GROUP_PAGES) {
#pragma unroll
		for (int i = 0; i < DMG_GROUP_PAGES; i++)
			seen |= READ_ONCE(group->meta[i]) ^ TAG_FREED;
	} else {
		for (u32 i = 0; i < DMG_GROUP_PAGES / 2 && i < pages; i++)
			seen |= READ_ONCE(group->meta[index_below(pfn + i, DMG_GROUP_PAGES)]) ^
				TAG_FREED;
	}
	if (!(seen & ~META_OWNER))
		return 0;
	for (u32 i = 0; i < DMG_GROUP_PAGES && i < pages; i++) {
		u64 *meta = &group->meta[index_below(pfn + i, DMG_GROUP_PAGES)];

		if (READ_ONCE(*meta) & TAG_LIVE_TAIL)
			atomic_fetch_andnot(meta, TAG_LIVE_TAIL);

		u64 old = atomic_fetch_or(meta, TAG_FREED);

		screening->suspect |= old & (META_MAPPED | META_HELD);
		if (old & META_OWNER_STATE)
			screening->suspect |= !note_release(pfn + i, old, false, 0);
	}
	return 0;
}

static long screen_callback(u32 iter, struct screening *screening)
{
	screen_group(screening, iter);
	return LOOP_ON;
}

/* Sets TAG_FREED on the block. Returns whether any of its pages needs the full check. */
GLOBAL_FUNC int screen_block(u64 pfn, u32 order)
{
	struct screening screening = { .pfn = pfn, .pages = 1ULL << order };

	screen_group(&screening, 0);
	if (screening.pages > DMG_GROUP_PAGES) {
		screening.pfn += DMG_GROUP_PAGES;
		bpf_loop(screening.pages / DMG_GROUP_PAGES - 1, screen_callback, &screening, 0);
	}
	return screening.suspect != 0;
}

static long find_mapped_tail(u32 iter, u64 *head)
{
	return page_raw_mapcount(*head + (iter + 1) * PAGE_STRUCT_SIZE) >= 0 ? LOOP_STOP : LOOP_ON;
}

/* Ordinary mappings are not tracked, since the kernel's mapcount shows them. */
GLOBAL_FUNC int has_ordinary_mapping(u64 pfn, u32 order)
{
	u64 page = page_of(pfn);

	if (page_raw_mapcount(page) >= 0)
		return true;
	if (!order || !page_is_compound_head(page))
		return false;
	if (compound_mapcount(page) > 0)
		return true;
	if (!tails_count_mappings())
		return false;

	u64 tails = (1ULL << order) - 1;
	u64 last = bpf_loop(tails, find_mapped_tail, &page, 0);

	return page_raw_mapcount(page + last * PAGE_STRUCT_SIZE) >= 0;
}

INLINE void extend_trail(struct trail *trail, u64 space, u64 address)
{
	u64 length = barrier_val(trail->length);

	if (length >= TRAIL_LENGTH)
		return;
	trail->spaces[length] = space;
	trail->addresses[length] = address;
	trail->length++;
}

/* Counts a violation that is only reported, whatever the mode. */
INLINE int note_minor(struct scratch *scratch, enum dmg_report_only report_only)
{
	if (!scratch->minor.pages++) {
		scratch->minor.mapping = scratch->mapping;
		scratch->minor.report_only = report_only;
	}
	return 0;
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
	       named->pfn - scratch->free_ctx.first_pfn < 1ULL << scratch->free_ctx.order;
}

/* Checks the mapping at this address, if it maps a page that is being freed. */
GLOBAL_FUNC int check_freed_mapping(struct scratch *scratch, u64 space, u64 address)
{
	if (!scratch || !mapping_get(space, address, &scratch->mapping) ||
	    scratch->mapping.pfn - scratch->free_ctx.pfn >= scratch->free_ctx.pages)
		return 0;

	struct free_context *free_ctx = &scratch->free_ctx;

	free_ctx->tokens += mapping_token(chunk_key(space, address));
	extend_trail(&scratch->trail, space, address);
	if (free_ctx->only_collects ||
	    (free_ctx->keeps_dma && is_dma_api_mapping(&scratch->mapping)))
		return 0;

	enum dmg_report_only report_only = mapping_report_only(&scratch->mapping);

	if (report_only == DMG_UNPROVED)
		return mapping_flag(&scratch->mapping, 0, MAPPING_REPORTED) &&
		       note_minor(scratch, report_only);
	if (report_only == DMG_DOUBTFUL && free_ctx->held_before)
		return 0;
	full_barrier(scratch);

	/*
	 * A closing table is out of use, and a doubtful profile proves nothing: drop the mapping.
	 */
	int status = report_only ? PTE_REPLACED : mapping_pte_status(&scratch->mapping);

	if (status == PTE_IN_FLUX) {
		free_ctx->hold = true;
		count_loss(DMG_COUNT_UNDECIDED);
		return 0;
	}
	if (status < PTE_IN_FLUX) {
		/*
		 * PTE_REPLACED is no drift: copy-on-write has no hook, since every fork would pay
		 * for it.
		 */
		if (!mapping_retract_inline(&scratch->mapping))
			free_ctx->hold |= !report_only;
		else if (report_only == DMG_CLOSING)
			note_minor(scratch, report_only);
		else if (status == PTE_GONE)
			count_drift(1);
		return 0;
	}
	if (scratch->mapping.flags & MAPPING_REPORTED || mapping_is_ownerless(&scratch->mapping)) {
		free_ctx->mapped |= !(scratch->mapping.flags & MAPPING_EXCEPTED);
		return 0;
	}
	match_policy_on_free(scratch, true);
	free_ctx->mapped |= !is_excepted(scratch);
	/*
	 * An unproved profile leaves the mapping unflagged, so the allocator's free can act on it.
	 */
	if ((!scratch->unproved && !mapping_flag(&scratch->mapping, 0, matched_flags(scratch))) ||
	    take_exception(scratch))
		return 0;
	if (!free_ctx->fresh && scratch->violation.pages)
		scratch->violation.pages++;
	free_ctx->fresh = true;
	violation_open(scratch, &scratch->mapping, DMG_FREE_BEFORE_UNMAP,
		       scratch->can_hold && !is_excepted(scratch));
	if (mapping_sorts_first(scratch) && matched_mode(scratch) == scratch->violation.mode)
		scratch->violation.mapping = scratch->mapping;
	return violation_add_holder(scratch, status == PTE_PRESENT);
}

INLINE void check_chunk(struct scratch *scratch, const struct chunk *chunk)
{
	for (u32 i = 0; chunk && i < DMG_CHUNK_PAGES; i++) {
		u64 entry = READ_ONCE(chunk->slots[i].entry);

		if (entry && slot_pfn(entry) - scratch->free_ctx.pfn < scratch->free_ctx.pages)
			check_freed_mapping(scratch, chunk->space,
					    chunk->address + ((u64)i << PAGE_SHIFT));
	}
}

static long check_by_scan(void *map, u64 *key, struct chunk *chunk, struct loop *loop)
{
	check_chunk(loop->scratch, chunk);
	return LOOP_ON;
}

GLOBAL_FUNC int check_by_key(struct scratch *scratch, u32 table, u64 key)
{
	if (scratch)
		check_chunk(scratch, chunk_by_key(table, key));
	return 0;
}

GLOBAL_FUNC int check_by_trail(struct scratch *scratch)
{
	for (u32 i = 0; scratch && i < TRAIL_LENGTH && i < scratch->last_trail.length; i++) {
		u64 space = scratch->last_trail.spaces[i];

		check_freed_mapping(scratch, space, scratch->last_trail.addresses[i] + PAGE_SIZE);
		check_freed_mapping(scratch, space, scratch->last_trail.addresses[i] - PAGE_SIZE);
	}
	return 0;
}

/*
 * Checks the page's mappings that can be found without a scan: by the key in its metadata, and
 * beside those of the previous page. Returns whether their tokens add up, so that none is missing.
 */
INLINE bool check_freed_mappings(struct scratch *scratch, u64 meta)
{
	scratch->last_trail = scratch->trail;
	scratch->trail.length = 0;
	scratch->free_ctx.tokens = 0;
	if (meta_has_one_mapping(meta)) {
		check_by_key(scratch, MAIN_TABLE, meta >> META_KEY_SHIFT);
		check_by_key(scratch, RESERVE_TABLE, meta >> META_KEY_SHIFT);
	}
	/* The count has two bits, so five mappings look like one, with a key that leads nowhere. */
	if (!scratch->free_ctx.tokens)
		check_by_trail(scratch);

	u64 rest = (meta & META_MAPPINGS) - scratch->free_ctx.tokens;

	if (scratch->free_ctx.tokens && meta_has_one_mapping(rest))
		check_by_key(scratch, MAIN_TABLE, rest >> META_KEY_SHIFT);
	return scratch->free_ctx.tokens == (meta & META_MAPPINGS);
}

/* The slow path: one scan of the whole mapping table serves every page of the block. */
GLOBAL_FUNC int check_rest_of_block(struct scratch *scratch)
{
	if (!scratch)
		return 0;

	struct free_context *free_ctx = &scratch->free_ctx;
	u64 meta = meta_read(free_ctx->first_pfn);
	u64 pages_before = scratch->violation.pages;
	struct loop loop = { scratch };

	free_ctx->pfn = free_ctx->first_pfn;
	free_ctx->pages = 1ULL << free_ctx->order;
	free_ctx->tokens = 0;
	free_ctx->mapped = false;
	free_ctx->fresh = false;
	scratch->trail.length = 0;
	for_each_element(&chunks, check_by_scan, &loop);
	for_each_element(&reserve_chunks, check_by_scan, &loop);

	free_ctx->hold |= free_ctx->mapped;
	if (free_ctx->fresh)
		scratch->violation.pages = pages_before + free_ctx->uncounted;
	if (free_ctx->mapped && !scratch->unproved && free_ctx->tokens == (meta & META_MAPPINGS))
		meta_cmpxchg(free_ctx->first_pfn, meta, meta | META_ALL_REPORTED);
	return 0;
}

GLOBAL_FUNC int check_page(struct scratch *scratch, u64 pfn)
{
	u64 meta = meta_read(pfn);

	if (!scratch)
		return 0;

	struct free_context *free_ctx = &scratch->free_ctx;

	free_ctx->pfn = pfn;
	free_ctx->pages = 1;
	free_ctx->mapped = false;
	free_ctx->fresh = false;
	free_ctx->held_before |= (meta & META_HELD) != 0;
	if (settings.history && meta & META_OWNER_STATE && !free_ctx->pool)
		note_release(pfn, meta, true, scratch->stack);

	if (!(meta & META_MAPPED))
		return 0;

	/*
	 * A map call that ends before it sees the warning has added its mappings by the second
	 * read.
	 */
	if (meta & META_PENDING)
		warn_pending_maps(scratch);
	meta = meta_add(pfn, 0);
	if (meta & META_PENDING)
		free_ctx->hold = true;
	if (!(meta & META_MAPPINGS))
		return 0;
	if (meta & META_ALL_REPORTED) {
		free_ctx->hold = true;
		return 0;
	}
	if (!check_freed_mappings(scratch, meta)) {
		free_ctx->unfinished++;
		free_ctx->uncounted += !free_ctx->fresh;
	} else if (free_ctx->mapped && !scratch->unproved) {
		meta_cmpxchg(pfn, meta, meta | META_ALL_REPORTED);
	}
	free_ctx->hold |= free_ctx->mapped;
	return 0;
}

static long check_page_callback(u32 iter, struct loop *loop)
{
	check_page(loop->scratch, loop->scratch->free_ctx.first_pfn + iter);
	return LOOP_ON;
}

INLINE void prepare_free(struct scratch *scratch, void *ctx, u64 pfn, u32 order)
{
	scratch->free_ctx = (struct free_context){ .first_pfn = pfn, .order = order };
	scratch->stack = save_stack(ctx, true);
}

/* Call after check_page() on every page of the block. Only the gate can carry out the verdict. */
INLINE enum dmg_verdict verdict_on_block(struct scratch *scratch)
{
	if (scratch->free_ctx.unfinished)
		check_rest_of_block(scratch);
	if (scratch->free_ctx.held_before)
		return DMG_VERDICT_NO;
	if (has_ordinary_mapping(scratch->free_ctx.first_pfn, scratch->free_ctx.order))
		return DMG_VERDICT_KEEP;
	return scratch->free_ctx.hold ? DMG_VERDICT_HOLD : DMG_VERDICT_YES;
}

INLINE void open_minor_violation(struct scratch *scratch)
{
	scratch->mapping = scratch->minor.mapping;
	match_policy_on_free(scratch, true);
	if (take_exception(scratch))
		return;
	violation_open(scratch, &scratch->mapping, DMG_FREE_BEFORE_UNMAP, false);
	violation_set_report_only(&scratch->violation, scratch->minor.report_only);
	scratch->violation.pages = scratch->minor.pages;
	if (scratch->minor.report_only != DMG_CLOSING)
		violation_add_holder(scratch, false);
}

/* Completes the violation of a free. If there is none, the minor violations become one. */
GLOBAL_FUNC int finish_free_violation(struct scratch *scratch)
{
	if (!scratch)
		return 0;
	if (!scratch->violation.pages && scratch->minor.pages)
		open_minor_violation(scratch);
	scratch->violation.order = scratch->free_ctx.order;
	scratch->violation.profile = scratch->free_ctx.pool;
	scratch->violation.free_stack = scratch->stack;
	return 0;
}

/* The full check of a block that screening found suspect. */
INLINE enum dmg_verdict core_free(struct scratch *scratch)
{
	struct loop loop = { scratch };

	doubt_mappings_after_misses();
	bpf_loop(1U << scratch->free_ctx.order, check_page_callback, &loop, 0);

	enum dmg_verdict verdict = verdict_on_block(scratch);

	if (verdict == DMG_VERDICT_KEEP &&
	    check_ordinary_mapping(scratch, scratch->free_ctx.first_pfn, scratch->free_ctx.order) &&
	    !scratch->free_ctx.hold)
		verdict = DMG_VERDICT_YES;
	finish_free_violation(scratch);
	return verdict;
}

INLINE bool block_is_suspect(u64 pfn, u32 order)
{
	return screen_block(pfn, order) || has_ordinary_mapping(pfn, order);
}

#endif
