// SPDX-License-Identifier: GPL-2.0
/* Stands before the functions that take pages back into the allocator. */
#include "internal.h"

static bool kernel_counts_mapping(struct page *page)
{
	if (PageHead(page))
		return folio_mapped(page_folio(page));
	return atomic_read(&page->_mapcount) >= 0;
}

static void add_to_screening(struct dmg_question *question, struct page *page, unsigned int order)
{
	question->screen.blocks[question->screen.count++] =
		page_to_pfn(page) | (u64)order << DMG_GATE_ORDER_SHIFT;
}

static struct dmg_question *begin_screening(unsigned long *flags)
{
	struct dmg_question *question = begin_question(DMG_ASK_SCREEN, flags);

	question->screen.count = 0;
	question->screen.suspects = 0;
	return question;
}

static u32 end_screening(struct dmg_question *question, unsigned long flags)
{
	u32 suspects;

	ask(question);
	suspects = question->screen.suspects;
	end_question(flags);
	return suspects;
}

static enum dmg_answer verdict_on(struct page *page, unsigned int order, bool suspect)
{
	if (likely(!suspect && !kernel_counts_mapping(page)))
		return DMG_ANSWER_YES;
	return ask_about_block(DMG_ASK_FREE, page, order) ?: DMG_ANSWER_YES;
}

static bool carry_out(enum dmg_answer answer, struct page *page, unsigned int order)
{
	if (answer == DMG_ANSWER_HOLD)
		quarantine_add(page, order, 0);
	else if (answer == DMG_ANSWER_KEEP)
		page_ref_add(page, DMG_GATE_REFERENCES);
	return answer == DMG_ANSWER_YES;
}

/* (page, order, ...) */
static bool admits_free(struct ftrace_regs *fregs)
{
	unsigned long flags;
	struct dmg_question *question = begin_screening(&flags);
	struct page *page = (struct page *)ARGUMENT(0);
	unsigned int order = ARGUMENT(1);

	add_to_screening(question, page, order);
	return carry_out(verdict_on(page, order, end_screening(question, flags)), page, order);
}

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 9, 0)
#if __has_include(<linux/folio_batch.h>)
#include <linux/folio_batch.h>
#else
#include <linux/pagevec.h>
#endif

#define BATCH_FUNCTION "free_unref_folios"

/* Takes the offenders out of the batch, and lets the rest go on. */
static bool admits_batch(struct ftrace_regs *fregs)
{
	struct folio_batch *batch = (struct folio_batch *)ARGUMENT(0);
	struct dmg_question *question;
	unsigned long flags;
	unsigned int count = batch->nr;
	unsigned int innocent = 0;
	u32 suspects;

	BUILD_BUG_ON(ARRAY_SIZE(batch->folios) > DMG_GATE_BATCH);
	if (!count)
		return true;
	question = begin_screening(&flags);
	for (unsigned int i = 0; i < count; i++)
		add_to_screening(question, &batch->folios[i]->page, folio_order(batch->folios[i]));
	suspects = end_screening(question, flags);

	for (unsigned int i = 0; i < count; i++) {
		struct folio *folio = batch->folios[i];
		unsigned int order = folio_order(folio);

		if (carry_out(verdict_on(&folio->page, order, suspects & BIT(i)), &folio->page,
			      order))
			batch->folios[innocent++] = folio;
	}
	batch->nr = innocent;
	return true;
}
#else
#define BATCH_FUNCTION "free_unref_page_list"

/* Takes the offenders off the list of single pages, and lets the rest go on. */
static bool admits_batch(struct ftrace_regs *fregs)
{
	struct list_head *list = (struct list_head *)ARGUMENT(0);

	for (struct list_head *node = list->next; node != list;) {
		unsigned long flags;
		struct dmg_question *question = begin_screening(&flags);
		struct list_head *end = node;
		u32 suspects;

		for (; end != list && question->screen.count < DMG_GATE_BATCH; end = end->next)
			add_to_screening(question, list_entry(end, struct page, lru), 0);

		for (suspects = end_screening(question, flags); node != end; suspects >>= 1) {
			struct page *page = list_entry(node, struct page, lru);
			enum dmg_answer answer = verdict_on(page, 0, suspects & 1);

			node = node->next;
			if (answer != DMG_ANSWER_YES)
				list_del(&page->lru);
			carry_out(answer, page, 0);
		}
	}
	return true;
}
#endif

static bool report_bad_page(void)
{
	return false;
}

struct gated gated_frees[] = {
	{ "free_unref_page", admits_free, skip_function },
	{ "__free_frozen_pages", admits_free, skip_function },
	/* Ranges are freed through it. Older kernels have a caller that ignores its answer. */
	{ "free_pages_prepare", admits_free, report_bad_page, "__free_contig_range" },
	{ "__free_pages_ok", admits_free, skip_function },
	{ BATCH_FUNCTION, admits_batch, NULL },
	{},
};
