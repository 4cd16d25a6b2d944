// SPDX-License-Identifier: GPL-2.0
/*
 * Plays the next owner of a buffer's pages: allocates until it gets them, and writes its own
 * canary there. Whoever then reads that canary through an old mapping has a dangling one.
 */
#include <linux/workqueue.h>

#include "buggy.h"

/* The free lists hand out the newest page first, so a few tries beyond the buffer's size do. */
#define SPARE_PAGES  256
#define SPARE_BLOCKS 4

/* Takes the buffer's pages that lie in the block. Returns whether there were any. */
static bool claim_from_block(struct buffer *buffer, struct page *block, unsigned int order)
{
	unsigned long first = page_to_pfn(block);
	bool any = false;

	for (unsigned int i = 0; i < buffer->pages; i++) {
		if (buffer->pfns[i] - first >= BIT(order))
			continue;
		*(u64 *)page_address(buffer->page_list[i]) = BUGGY_NEW_OWNER_CANARY;
		__set_bit(i, buffer->claimed);
		/* After one put too many, the mapping will put the page once more. */
		if (buffer->references < 0)
			page_ref_inc(buffer->page_list[i]);
		any = true;
	}
	return any;
}

static void free_blocks(const struct buffer *buffer, struct list_head *blocks)
{
	struct page *block, *next;

	list_for_each_entry_safe(block, next, blocks, lru) {
		unsigned int order = page_private(block);

		list_del(&block->lru);
		set_page_private(block, 0);
		if (is_from_pool(buffer))
			buggy_pool_give(block);
		else
			__free_pages(block, order);
	}
}

static bool try_one_block(struct buffer *buffer, enum buggy_mobility mobility, unsigned int order,
			  struct list_head *unwanted)
{
	gfp_t gfp = GFP_NOWAIT | __GFP_NOWARN | buggy_mobility_gfp(mobility % BUGGY_MOBILITIES);
	struct page *block;

	if (bitmap_full(buffer->claimed, buffer->pages))
		return false;
	block = is_from_pool(buffer) ? buggy_pool_take(gfp) : alloc_pages(gfp, order);
	if (!block)
		return false;
	set_page_private(block, order);
	list_add(&block->lru,
		 claim_from_block(buffer, block, order) ? &buffer->claimed_blocks : unwanted);
	return true;
}

static bool is_in_buddy_lists(const struct buffer *buffer)
{
	for (unsigned int i = 0; i < buffer->pages; i++)
		if (is_free_buddy_page(buffer->page_list[i]))
			return true;
	return false;
}

static void claim_from_pool(struct buffer *buffer)
{
	LIST_HEAD(unwanted);

	for (unsigned int i = 0; i < buffer->pages + SPARE_BLOCKS; i++)
		if (!try_one_block(buffer, buffer->mobility, 0, &unwanted))
			break;
	free_blocks(buffer, &unwanted);
}

static long claim_on_this_cpu(void *argument)
{
	struct buffer *buffer = argument;
	unsigned int order = buffer->order;
	unsigned int tries = (buffer->pages >> order) + max(SPARE_PAGES >> order, SPARE_BLOCKS);
	LIST_HEAD(unwanted);

	/* A page returns to the list of its neighbourhood, which may not be the one asked for. */
	for (unsigned int list = 0; list < BUGGY_MOBILITIES; list++)
		for (unsigned int i = 0; i < tries; i++)
			if (!try_one_block(buffer, buffer->mobility + list, order, &unwanted))
				break;
	/* Newer kernels free adjacent pages as one block, which waits on a list of its own. */
	for (unsigned int larger = order + 1; larger <= PAGE_ALLOC_COSTLY_ORDER; larger++)
		for (unsigned int i = 0; i < SPARE_PAGES >> larger; i++)
			try_one_block(buffer, buffer->mobility + i, larger, &unwanted);
	/* Pages that went on to the buddy lists may have merged, and then come much later. */
	while (is_in_buddy_lists(buffer) &&
	       try_one_block(buffer, buffer->mobility, order, &unwanted))
		;
	free_blocks(buffer, &unwanted);
	return 0;
}

int buggy_claim(struct buffer *buffer)
{
	unsigned int this_cpu = raw_smp_processor_id();

	if (buffer->memory == BUGGY_BAR)
		return -EINVAL;
	if (is_from_pool(buffer)) {
		claim_from_pool(buffer);
		return 0;
	}
	claim_on_this_cpu(buffer);
	/* Each CPU keeps what it freed on lists of its own. */
	for (unsigned int cpu = 0; cpu < nr_cpu_ids; cpu++)
		if (cpu != this_cpu && cpu_online(cpu) &&
		    !bitmap_full(buffer->claimed, buffer->pages))
			work_on_cpu(cpu, claim_on_this_cpu, buffer);
	return 0;
}

int buggy_unclaim(struct buffer *buffer)
{
	free_blocks(buffer, &buffer->claimed_blocks);
	return 0;
}
