/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Hooks on the events that change who has a page: the page allocator, hugetlb, memory hotplug and
 * dma-buf imports. The allocator's run for every page, so their common case comes first.
 */
#ifndef DMG_HOOKS_PAGE_ALLOC_H
#define DMG_HOOKS_PAGE_ALLOC_H

#include "core/call.h"
#include "core/alloc.h"
#include "core/free.h"
#include "hooks/hook.h"
#include "respond/report.h"

INLINE bool is_a_user_page(u64 *ctx)
{
	return !(u32)ctx[1] && !(~ctx[2] & (DMG_GFP_MOVABLE | DMG_GFP_COMP));
}

INLINE bool frees_may_be_skipped(void)
{
	return settings.tracepoints_preempt || READ_ONCE(state.frees_were_skipped);
}

/* A function of its own, so that the common case saves no registers. */
static __noinline int alloc_slowpath(u64 *ctx, u64 page)
{
	if (!dmg_gfp_skips_tags(ctx[2]))
		core_alloc(ctx, page, ctx[1], ctx[2]);
	if (frees_may_be_skipped())
		check_for_missed_free(page, ctx[1]);
	return 0;
}

/* (page, order, flags) */
SEC("tp_btf/mm_page_alloc")
int page_alloc(u64 *ctx)
{
	if (!is_a_user_page(ctx))
		alloc_slowpath(ctx, address_of((void *)ctx[0]));
	else if (frees_may_be_skipped())
		check_for_missed_free(address_of((void *)ctx[0]), 0);
	return 0;
}

/* The raw forms serve a kernel without BTF. */
SEC("raw_tp/mm_page_alloc")
int page_alloc_raw(u64 *ctx)
{
	if (!is_a_user_page(ctx))
		alloc_slowpath(ctx, ctx[0]);
	else if (frees_may_be_skipped())
		check_for_missed_free(ctx[0], 0);
	return 0;
}

/*
 * (flags, node, nodes, count, array), with a list before the array until 6.14. It returns how far
 * the array is filled. Its pages do not pass the tracepoint, and vmalloc's come from here.
 */
HOOK_BODY(bulk_allocated)
{
	u64 array = form_of(DMG_HOOK_BULK_ALLOC) == DMG_FORM_WITH_LIST ? argument(hit, 5) :
									 argument(hit, 4);
	u32 pages = return_value(hit);

	if (array && pages)
		core_bulk_alloc(hit->ctx, array, pages, argument(hit, 0));
}

INLINE void call_free(const struct hit *hit, u64 pfn, u32 order)
{
	SCRATCH_FOR(scratch, OPERATION_FREE);

	if (scratch)
		prepare_free(scratch, save_stack(hit->ctx, true), pfn, order);
	/* The core is busy if this free is in an interrupt of a kprobe's program. */
	if (!scratch || !call_core(hit, scratch, OPERATION_FREE))
		check_for_missed_free(page_of(pfn), order);
}

/* A function of its own, so that the common case saves no registers. */
static __noinline int free_slowpath(u64 *ctx, u64 pfn)
{
	if (READ_ONCE(state.live) && block_needs_check(pfn, ctx[1]))
		call_free(&(const struct hit){ .ctx = ctx }, pfn, ctx[1]);
	return 0;
}

SEC("tp_btf/mm_page_free")
int page_free(u64 *ctx)
{
	struct page *page = (struct page *)ctx[0];
	/* Across the lookup, the stack is cheaper than registers that must be saved. */
	u64 *volatile saved_ctx = ctx;

	if (!(u32)ctx[1] && page->_mapcount.counter < 0) {
		u64 pfn = pfn_of(address_of(page));
		volatile u64 saved_pfn = pfn;
		struct meta_group *group = boot_group(pfn);

		if (group && page_free_is_plain(READ_ONCE(
				     group->meta[index_below(saved_pfn, DMG_GROUP_PAGES)])))
			return 0;
	}
	ctx = saved_ctx;
	if (!skipped_on_purpose(DMG_HOOK_FREE))
		free_slowpath(ctx, pfn_of(address_of((void *)ctx[0])));
	return 0;
}

/* The common case of page_free, for the programs that get no typed page. */
INLINE bool is_plain_free(u64 pfn, u32 order)
{
	return !order && page_raw_mapcount(page_of(pfn)) < 0 && free_needs_no_check(pfn);
}

/* What a trace event's program returns, so that perf's other users still get the event. */
#define PASS_EVENT_ON 1

/*
 * Replaces page_free where that could be preempted, since perf keeps preemption off. No kprobe's
 * program runs inside this one, so it has its own copy of the core's free.
 */
SEC("tracepoint")
int page_free_event(struct trace_event_raw_mm_page_free *ctx)
{
	u64 pfn = ctx->pfn;
	u32 order = ctx->order;

	if (is_plain_free(pfn, order))
		return PASS_EVENT_ON;
	if (skipped_on_purpose(DMG_HOOK_FREE) || !READ_ONCE(state.live) ||
	    !block_needs_check(pfn, order))
		return PASS_EVENT_ON;

	SCRATCH_FOR(scratch, OPERATION_FREE);

	if (!scratch) {
		check_for_missed_free(page_of(pfn), order);
		return PASS_EVENT_ON;
	}
	prepare_free(scratch, save_stack(ctx, true), pfn, order);
	core_free(scratch);
	report(scratch);
	return PASS_EVENT_ON;
}

/*
 * Runs after page_free_event, which the kernel skips in an interrupt of any kprobe's program. It
 * takes only the blocks that still have a count. The rest of a skipped free can wait.
 */
SEC("tp_btf/mm_page_free")
int page_free_backup(u64 *ctx)
{
	u64 pfn = pfn_of(address_of((void *)ctx[0]));
	u64 meta = (u32)ctx[1] ? word_of_missed_free(pfn, ctx[1]) : meta_read(pfn);

	/* A root that kept its tag would make an ended domain's table look alive. */
	bool is_root = owner_state_of(meta) == OWNER_IOMMU;

	if (!is_root && !page_free_was_missed(meta))
		return 0;
	if (is_root || meta & META_COUNT)
		free_slowpath(ctx, pfn);
	else
		check_for_missed_free(address_of((void *)ctx[0]), ctx[1]);
	return 0;
}

SEC("raw_tp/mm_page_free")
int page_free_raw(u64 *ctx)
{
	u64 pfn = pfn_of(ctx[0]);

	if (!is_plain_free(pfn, ctx[1]))
		free_slowpath(ctx, pfn);
	return 0;
}

static long late_metadata_callback(u32 iter, u64 *first_pfn)
{
	add_late_metadata(*first_pfn + iter * DMG_GROUP_PAGES);
	return LOOP_ON;
}

/*
 * (type, node, group, pfn, pages), before memory comes online. Its page metadata is allocated here,
 * since a free, and even a kprobe at a function's entry, may run with interrupts off.
 */
HOOK_BODY(memory_online)
{
	u64 first_pfn = argument(hit, 3);

	bpf_loop(argument(hit, 4) / DMG_GROUP_PAGES, late_metadata_callback, &first_pfn, 0);
}

/* (attachment, direction), which returns the buffer's pages or an error. */
HOOK_BODY(buffer_imported)
{
	core_import((struct sg_table *)return_value(hit));
}

HOOK_BODY(buffer_imported_unlocked)
{
	core_import((struct sg_table *)return_value(hit));
}

HOOK_BODY(import_entry)
{
	begin_import();
}

HOOK_BODY(import_unlocked_entry)
{
	begin_import();
}

/* If only one side of a dma-buf is dynamic, the attach call maps the buffer itself. */
HOOK_BODY(attach_entry)
{
	begin_import();
}

HOOK_BODY(attach_exit)
{
	end_import();
}

/* hugetlb keeps its pages in a pool of its own, and may map them anew from there. */
HOOK_BODY(hugetlb_free)
{
	u64 page = argument(hit, 0);
	SCRATCH_FOR(scratch, OPERATION_SCREEN_AND_FREE);

	if (!scratch)
		return;
	prepare_free(scratch, save_stack(hit->ctx, true), pfn_of(page), compound_order(page));
	scratch->free_ctx.is_user_memory = true; /* though a file's page no longer shows it */
	call_core(hit, scratch, OPERATION_SCREEN_AND_FREE);
}

#endif
