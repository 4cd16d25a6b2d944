// SPDX-License-Identifier: GPL-2.0
/* Gates the functions that return pages to the page allocator. */
#include "internal.h"

static __always_inline bool has_ordinary_mapping(struct page *page, unsigned int order)
{
	if (PageHead(page))
		return folio_mapped(page_folio(page));
	for (unsigned long i = 0; i < BIT(order); i++)
		if (atomic_read(&page[i]._mapcount) >= 0)
			return true;
	return false;
}

static u64 pack_block(struct page *page, unsigned int order)
{
	return page_to_pfn(page) | (u64)order << DMG_GATE_ORDER_SHIFT;
}

/* Sends the screen request and ends it. Returns one bit per block that needs the full check. */
static u32 end_screening(struct dmg_request *request, unsigned long flags, unsigned int blocks,
			 u32 mapped)
{
	u32 suspects;

	request->screen.count = blocks;
	request->screen.suspects = mapped;
	ask(request);
	suspects = request->screen.suspects;
	end_request(flags);
	return suspects;
}

static enum dmg_verdict verdict_on(struct page *page, unsigned int order, bool suspect,
				   unsigned long ip)
{
	if (likely(!suspect))
		return DMG_VERDICT_YES;
	return ask_about_block(DMG_REQUEST_FREE, page, order, ip) ?: DMG_VERDICT_YES;
}

/* Returns whether the free may go ahead. */
static bool apply_verdict(enum dmg_verdict verdict, struct page *page, unsigned int order)
{
	if (verdict == DMG_VERDICT_HOLD || verdict == DMG_VERDICT_WAIT)
		quarantine_add(page, order, 0, verdict);
	else if (verdict == DMG_VERDICT_KEEP)
		page_ref_add(page, DMG_GATE_REFERENCES);
	return verdict == DMG_VERDICT_YES;
}

/* (page, order, ...) */
static bool allows_free(struct ftrace_regs *fregs, unsigned long ip)
{
	unsigned long flags;
	struct dmg_request *request = begin_request(DMG_REQUEST_SCREEN, ip, &flags);
	struct page *page = (struct page *)ARGUMENT(0);
	unsigned int order = ARGUMENT(1);
	bool suspect;

	request->screen.blocks[0] = pack_block(page, order);
	suspect = end_screening(request, flags, 1, has_ordinary_mapping(page, order));
	return apply_verdict(verdict_on(page, order, suspect, ip), page, order);
}

#ifdef HAVE_FOLIO_BATCH_FREE
#if __has_include(<linux/folio_batch.h>)
#include <linux/folio_batch.h>
#else
#include <linux/pagevec.h>
#endif

#define BATCH_FUNCTION "free_unref_folios"

/* Takes the refused folios out of the batch, and lets the rest be freed. */
static bool allows_batch(struct ftrace_regs *fregs, unsigned long ip)
{
	struct folio_batch *batch = (struct folio_batch *)ARGUMENT(0);
	struct dmg_request *request;
	unsigned long flags;
	unsigned int count = batch->nr;
	unsigned int remaining = 0;
	u32 suspects = 0;

	BUILD_BUG_ON(ARRAY_SIZE(batch->folios) > DMG_GATE_BATCH);
	if (!count)
		return true;
	request = begin_request(DMG_REQUEST_SCREEN, ip, &flags);
	for (unsigned int i = 0; i < count; i++) {
		struct folio *folio = batch->folios[i];

		request->screen.blocks[i] = pack_block(&folio->page, folio_order(folio));
		if (unlikely(has_ordinary_mapping(&folio->page, 0)))
			suspects |= BIT(i);
	}
	suspects = end_screening(request, flags, count, suspects);
	if (likely(!suspects))
		return true;

	for (unsigned int i = 0; i < count; i++) {
		struct folio *folio = batch->folios[i];
		unsigned int order = folio_order(folio);

		if (apply_verdict(verdict_on(&folio->page, order, suspects & BIT(i), ip),
				  &folio->page, order))
			batch->folios[remaining++] = folio;
	}
	batch->nr = remaining;
	return true;
}
#else
#define BATCH_FUNCTION "free_unref_page_list"

/* Takes the refused pages off the list of order-0 pages, and lets the rest be freed. */
static bool allows_batch(struct ftrace_regs *fregs, unsigned long ip)
{
	struct list_head *list = (struct list_head *)ARGUMENT(0);

	for (struct list_head *node = list->next; node != list;) {
		unsigned long flags;
		struct dmg_request *request = begin_request(DMG_REQUEST_SCREEN, ip, &flags);
		struct list_head *end = node;
		unsigned int count = 0;
		u32 suspects = 0;

		for (; end != list && count < DMG_GATE_BATCH; end = end->next, count++) {
			struct page *page = list_entry(end, struct page, lru);

			request->screen.blocks[count] = pack_block(page, 0);
			if (unlikely(has_ordinary_mapping(page, 0)))
				suspects |= BIT(count);
		}

		for (suspects = end_screening(request, flags, count, suspects); suspects;
		     suspects >>= 1) {
			struct page *page = list_entry(node, struct page, lru);
			enum dmg_verdict verdict = verdict_on(page, 0, suspects & 1, ip);

			node = node->next;
			if (verdict != DMG_VERDICT_YES)
				list_del(&page->lru);
			apply_verdict(verdict, page, 0);
		}
		node = end;
	}
	return true;
}
#endif

/* Interrupts are off during a request, and a gigantic page would take long. */
#define HUGETLB_SLICE_ORDER 9U

/* (page or folio). hugetlb's accounts would not survive a refusal. */
static bool tells_of_hugetlb_free(struct ftrace_regs *fregs, unsigned long ip)
{
	struct page *head = (struct page *)ARGUMENT(0);
	unsigned int order = min(compound_order(head), HUGETLB_SLICE_ORDER);

	for (unsigned long done = 0; done < compound_nr(head); done += BIT(order))
		ask_about_block(DMG_REQUEST_HUGETLB_FREE, pfn_to_page(page_to_pfn(head) + done),
				order, ip);
	return true;
}

/* The result of free_pages_prepare() for a bad page, which its caller then does not free. */
static bool refuse_with_false(void)
{
	return false;
}

struct gated gated_frees[] = {
	{ "free_unref_page", allows_free, skip_function },
	{ "__free_frozen_pages", allows_free, skip_function },
	{ "free_frozen_pages", allows_free, skip_function, .is_fallback = true },
	/* Ranges are freed through it. Older kernels have a caller that ignores its result. */
	{ "free_pages_prepare", allows_free, refuse_with_false, "__free_contig_range" },
	{ "__free_pages_ok", allows_free, skip_function },
	{ BATCH_FUNCTION, allows_batch, NULL },
	{ "free_huge_page", tells_of_hugetlb_free, NULL },
	{ "free_huge_folio", tells_of_hugetlb_free, NULL },
	{},
};
