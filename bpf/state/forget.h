/* SPDX-License-Identifier: GPL-2.0 */
/* Drops tags that missed events may have left stale. */
#ifndef DMG_STATE_FORGET_H
#define DMG_STATE_FORGET_H

#include "state/importers.h"
#include "state/owners.h"

/* In place of a pool: the pages that were taken from a driver, and the marks of the quarantine. */
#define TAKEN_PAGES 0
#define HELD_PAGES  (DMG_PROFILE_SLOTS + 1)

VERIFIED_ALONE int forget_group_tags(struct word_group *group, u32 pool)
{
	for (int i = 0; group && i < DMG_GROUP_PAGES; i++) {
		u64 word = READ_ONCE(group->words[i]);

		if (pool == TAKEN_PAGES ? tenure_of(word) == TENURE_TAKEN : pool_of(word) == pool)
			ordered_clear(&group->words[i], WORD_OWNERSHIP);
		else if (pool == HELD_PAGES && word & WORD_HELD)
			ordered_clear(&group->words[i], WORD_HELD);
	}
	return 0;
}

static long forget_boot_tags(void *map, u32 *key, struct word_group *group, u64 *pool)
{
	forget_group_tags(group, *pool);
	return LOOP_ON;
}

static long forget_late_tags(void *map, u64 *key, struct late_block *block, u64 *pool)
{
	for (int i = 0; i < LATE_BLOCK_GROUPS; i++)
		forget_group_tags(&block->groups[i], *pool);
	return LOOP_ON;
}

/* The pool is given as pool_of() gives it. */
INLINE void forget_tags(u64 pool)
{
	for_each_element(&page_words, forget_boot_tags, &pool);
	for_each_element(&late_words, forget_late_tags, &pool);
}

INLINE void forget_doubtful_takers(void)
{
	u64 losses = taker_losses();

	if (losses <= state.taker_losses_settled)
		return;
	forget_tags(TAKEN_PAGES);
	WRITE_ONCE(state.taker_losses_settled, losses);
}

#endif
