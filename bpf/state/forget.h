/* SPDX-License-Identifier: GPL-2.0 */
/* Clears the owner tags and quarantine marks that can no longer be trusted. */
#ifndef DMG_STATE_FORGET_H
#define DMG_STATE_FORGET_H

#include "state/importers.h"
#include "state/owners.h"

/* Passed in place of a pool, these select the OWNER_CHANGED tags or the META_HELD marks. */
#define OWNER_CHANGED_PAGES 0
#define HELD_PAGES	    (DMG_PROFILE_SLOTS + 1)

GLOBAL_FUNC int forget_group_tags(struct meta_group *group, u32 pool)
{
	for (int i = 0; group && i < DMG_GROUP_PAGES; i++) {
		u64 meta = READ_ONCE(group->meta[i]);

		if (pool == OWNER_CHANGED_PAGES ? owner_state_of(meta) == OWNER_CHANGED :
						  pool_of(meta) == pool)
			atomic_fetch_andnot(&group->meta[i], META_OWNERSHIP);
		else if (pool == HELD_PAGES && meta & META_HELD)
			atomic_fetch_andnot(&group->meta[i], META_HELD);
	}
	return 0;
}

static long forget_boot_tags(void *map, u32 *key, struct meta_group *group, u64 *pool)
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

/* `pool` is a profile's slot plus one, as from pool_of(), or one of the two values above. */
INLINE void forget_tags(u64 pool)
{
	for_each_element(&page_metadata, forget_boot_tags, &pool);
	for_each_element(&late_metadata, forget_late_tags, &pool);
}

INLINE void forget_doubtful_new_owners(void)
{
	u64 losses = new_owner_losses();

	if (losses <= state.new_owner_losses_handled)
		return;
	forget_tags(OWNER_CHANGED_PAGES);
	WRITE_ONCE(state.new_owner_losses_handled, losses);
}

#endif
