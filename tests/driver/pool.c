// SPDX-License-Identifier: GPL-2.0
/* Recycles single pages between clients, out of the allocator's sight, as a GPU driver does. */
#include <linux/spinlock.h>

#include "buggy.h"

/* A stack beside the pages, which so have no state but their one reference. */
static struct page *pooled[BUGGY_POOL_CAPACITY];
static unsigned int pooled_count;
static DEFINE_SPINLOCK(pool_lock);

static struct page *pop(void)
{
	struct page *page;

	spin_lock_bh(&pool_lock);
	page = pooled_count ? pooled[--pooled_count] : NULL;
	spin_unlock_bh(&pool_lock);
	return page;
}

static void push_or_spill(struct page *page)
{
	bool fits;

	spin_lock_bh(&pool_lock);
	fits = pooled_count < BUGGY_POOL_CAPACITY;
	if (fits)
		pooled[pooled_count++] = page;
	spin_unlock_bh(&pool_lock);
	if (!fits)
		__free_page(page);
}

/* An empty pool turns to the allocator. */
profiled struct page *buggy_pool_take(gfp_t gfp)
{
	return pop() ?: alloc_page(gfp);
}

profiled void buggy_pool_give(struct page *page)
{
	push_or_spill(page);
}

/* Skips the elements that are NULL. */
profiled void buggy_pool_give_all(struct page **pages, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		if (pages[i])
			push_or_spill(pages[i]);
}

void buggy_pool_drain(void)
{
	struct page *page;

	while ((page = pop()))
		__free_page(page);
}
