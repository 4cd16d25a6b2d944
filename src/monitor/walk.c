// SPDX-License-Identifier: GPL-2.0
#include "monitor/walk.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/param.h>

#include "base/util.h"
#include "kernel/iterate.h"
#include "monitor/monitor_internal.h"

/* A part of a table that is being rewritten is read again, up to so many times in one walk. */
#define MAX_SETBACKS 1000

#define LOOKS_FOR_DROPS 100

/* The same sums as in bpf/state/misses.h, which compares them with what has been mended. */
static uint64_t *sum_for(struct walk_losses *losses, enum dmg_hook id)
{
	if (hook_specs[id].only_cleans_up)
		return &losses->cleanups;
	if (id == DMG_HOOK_FORK || id == DMG_HOOK_MOVE_ENTRY)
		return &losses->copies;
	if (id >= DMG_HOOK_REMAP_ENTRY && id <= DMG_HOOK_INSERT_PUD_ENTRY)
		return &losses->cpu_maps;
	return id == DMG_HOOK_IOMMU_MAP_ENTRY || id == DMG_HOOK_SPTE ? &losses->iommu_maps :
								       &losses->others;
}

struct walk_losses walk_losses(const struct monitor *monitor)
{
	const struct dmg_state *state = monitor_state(monitor);
	uint64_t lost_calls = state->lost_calls;
	struct walk_losses losses = { .cleanups = state->lost_cleanups,
				      .others = state->lost_frees };

	for (int id = 0; id < DMG_HOOK_COUNT; id++)
		if (hook_specs[id].group != GROUP_CORE)
			*sum_for(&losses, id) += monitor_missed_events(monitor, id);
	losses.total =
		losses.cpu_maps + losses.iommu_maps + losses.copies + losses.others + lost_calls;
	losses.cpu_maps += lost_calls;
	losses.iommu_maps += lost_calls;
	losses.copies += lost_calls;
	return losses;
}

static unsigned int parts_owed(const struct dmg_walks *walks, const struct walk_losses *losses)
{
	unsigned int parts = losses->others > walks->mended_others ? DMG_WALK_ALL : 0;

	if (losses->cpu_maps > walks->mended_maps[DMG_DOMAIN_CPU] ||
	    losses->copies > walks->mended_copies)
		parts |= DMG_WALK_CPU;
	if (losses->iommu_maps > walks->mended_maps[DMG_DOMAIN_IOMMU])
		parts |= DMG_WALK_IOMMU;
	return parts;
}

bool walk_has_mended(const struct monitor *monitor, const struct walk_losses *losses)
{
	return !parts_owed(&monitor_state(monitor)->walks, losses);
}

bool walk_is_owed(const struct monitor *monitor)
{
	struct walk_losses losses = walk_losses(monitor);

	return !walk_has_mended(monitor, &losses);
}

/* The regions that had suspects when the walk began. */
struct regions {
	uint8_t flags[DMG_REGION_FLAGS];
	uint64_t count;
};

static void take_regions(const struct monitor *monitor, struct regions *regions)
{
	uint8_t *flags = monitor_state(monitor)->suspect_regions;
	struct ram ram = {};

	if (!memchr(flags, true, DMG_REGION_FLAGS) || monitor_read_ram(&ram, &(struct error){}))
		return;
	regions->count = ram.ranges[ram.count - 1].end / DMG_REGION_PAGES + 1;
	/* A flag stays set until its sweep, so that a daemon that dies now loses no suspect. */
	memcpy(regions->flags, flags, DMG_REGION_FLAGS);
}

static unsigned int sweep(const struct monitor *monitor, const struct regions *regions,
			  enum dmg_command command, unsigned int completed)
{
	unsigned int needed = 0;

	for (size_t flag = 0; flag < MIN(regions->count, DMG_REGION_FLAGS); flag++) {
		if (!regions->flags[flag])
			continue;
		if (command == DMG_COMMAND_END_SEARCH)
			__atomic_store_n(&monitor_state(monitor)->suspect_regions[flag], false,
					 __ATOMIC_SEQ_CST);
		for (uint64_t region = flag; region < regions->count; region += DMG_REGION_FLAGS)
			needed |= monitor_control(monitor, command, region * DMG_REGION_PAGES,
						  completed);
	}
	return needed & DMG_WALK_ALL;
}

static bool add_iommu_groups(const struct monitor *monitor)
{
	glob_t groups = {};
	bool is_whole = true;

	glob("/sys/kernel/iommu_groups/*", GLOB_NOSORT, NULL, &groups);
	for (size_t i = 0; i < groups.gl_pathc; i++) {
		auto_close int folder =
			open(groups.gl_pathv[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);

		if (folder >= 0 && monitor_control(monitor, DMG_COMMAND_ADD_GROUP, folder, 0))
			is_whole = false;
	}
	globfree(&groups);
	return is_whole;
}

/* Without its hooks nothing would keep the counts of a kind of table right. */
static bool is_watched(const struct monitor *monitor, enum hook_group group, enum dmg_hook hook)
{
	return !plan_vital_gap(monitor_hooks(monitor), group) &&
	       monitor_hooks(monitor)->all[hook].state != HOOK_UNUSED;
}

static bool walk_iommus(const struct monitor *monitor)
{
	struct dmg_walks *walks = &monitor_state(monitor)->walks;
	int more = is_watched(monitor, GROUP_IOMMU, DMG_HOOK_IOMMU_MAP_ENTRY);
	bool lacks_groups = __atomic_exchange_n(&walks->lacks_groups, false, __ATOMIC_SEQ_CST);

	walks->iommu_was_unwatched |= !more;
	if (more && (walks->adopts || lacks_groups) && !add_iommu_groups(monitor))
		return false;
	more |= is_watched(monitor, GROUP_KERNEL, DMG_HOOK_ALIAS_UNMAP) ||
		is_watched(monitor, GROUP_KVM, DMG_HOOK_SPTE);
	walks->domain = walks->iova = walks->setbacks = 0;
	while (more > 0 && __atomic_load_n(&walks->setbacks, __ATOMIC_ACQUIRE) < MAX_SETBACKS)
		more = monitor_control(monitor, DMG_COMMAND_WALK_IOMMU, 0, 0);
	return !more;
}

static bool iterates_whole(struct monitor *monitor, enum monitor_iterator iterator)
{
	__u64 *setbacks = &monitor_state(monitor)->walks.setbacks;

	__atomic_store_n(setbacks, 0, __ATOMIC_SEQ_CST);
	return !monitor_iterate(monitor, iterator, NULL, NULL) &&
	       !__atomic_load_n(setbacks, __ATOMIC_SEQ_CST);
}

static bool walk_cpus(struct monitor *monitor)
{
	uint64_t failed = monitor->failed_walks;
	bool is_whole = !is_watched(monitor, GROUP_CPU, DMG_HOOK_UNMAP) ||
			iterates_whole(monitor, ITERATE_ADOPT);

	monitor->cpu_walk_stalls = monitor->failed_walks != failed;
	return is_whole;
}

/* Such a drop has left a token without its slot, which the walk over the slots has not seen. */
static bool drops_have_ended(const struct monitor *monitor)
{
	for (int look = 0; look < LOOKS_FOR_DROPS; look++)
		if (!monitor_counter(monitor, DMG_COUNT_DROPS_UNDER_WAY))
			return true;
	return false;
}

/* Returns the parts that ran to their end. The IOMMUs come first: see page_adopt(). */
static unsigned int walk_parts(struct monitor *monitor, unsigned int parts)
{
	unsigned int done = walk_iommus(monitor) ? DMG_WALK_IOMMU : 0;

	if (parts & DMG_WALK_TRACKED && iterates_whole(monitor, ITERATE_REVIEW) &&
	    iterates_whole(monitor, ITERATE_REVIEW_RESERVE))
		done |= DMG_WALK_TRACKED;
	if (parts & DMG_WALK_CPU && walk_cpus(monitor))
		done |= DMG_WALK_CPU;
	return done;
}

/* A count may be one too high while a backup program is about to run, hence the lower of the two.
 */
static void note_mended(struct dmg_walks *walks, unsigned int done,
			const struct walk_losses *before, const struct walk_losses *after)
{
	if (done & DMG_WALK_IOMMU && walks->adopts)
		walks->mended_maps[DMG_DOMAIN_IOMMU] = MIN(before->iommu_maps, after->iommu_maps);
	if (done & DMG_WALK_TRACKED)
		walks->mended_cleanups = MIN(before->cleanups, after->cleanups);
	if (done & DMG_WALK_CPU)
		walks->mended_maps[DMG_DOMAIN_CPU] = MIN(before->cpu_maps, after->cpu_maps);
	if (done & DMG_WALK_CPU && after->copies <= before->copies)
		walks->mended_copies = after->copies;
	if (done == DMG_WALK_ALL && walks->checks)
		walks->mended_others = MIN(before->others, after->others);
}

int monitor_walk(struct monitor *monitor, unsigned int parts)
{
	struct dmg_state *state = monitor_state(monitor);
	struct dmg_walks *walks = &state->walks;
	bool again = monitor_control(monitor, DMG_COMMAND_END_LOST_CALLS, 0, 0);
	struct walk_losses before = walk_losses(monitor);
	/* A walk that stalls takes seconds, so only a caller who asks for it tries that again. */
	unsigned int possible =
		monitor->cpu_walk_stalls ? DMG_WALK_ALL & ~DMG_WALK_CPU : DMG_WALK_ALL;
	unsigned int owed = parts_owed(walks, &before);
	struct regions regions = {};

	possible |= parts;
	walks->adopts =
		parts & DMG_WALK_IOMMU || before.iommu_maps > walks->mended_maps[DMG_DOMAIN_IOMMU];
	walks->checks = (parts | owed) != 0;
	walks->checks_marked = parts || before.others > walks->mended_others;
	walks->suspects = 0;
	if (monitor_missed_events(monitor, DMG_HOOK_FREE))
		state->frees_were_skipped = true;
	parts |= owed | (before.cleanups > walks->mended_cleanups ? DMG_WALK_TRACKED : 0);
	__atomic_add_fetch(&walks->number, 1, __ATOMIC_SEQ_CST);
	if (owed == DMG_WALK_ALL)
		monitor_control(monitor, DMG_COMMAND_FORGET_NEW_OWNERS, 0, 0);

	uint64_t hops = __atomic_load_n(&state->hops, __ATOMIC_SEQ_CST);

	take_regions(monitor, &regions);
	parts |= sweep(monitor, &regions, DMG_COMMAND_BEGIN_SEARCH, 0);
	if (walks->suspects)
		monitor_control(monitor, DMG_COMMAND_SPARE_CALLS, 0, 0);

	unsigned int done = walk_parts(monitor, parts & possible);
	struct walk_losses after = parts ? walk_losses(monitor) : before;
	unsigned int proven =
		monitor_settings(monitor)->kernel_has_btf ? done : done & DMG_WALK_IOMMU;

	/* A PTE that was copied or moved unseen may have got past the walk. */
	if (after.copies > before.copies || !sees_all_processes() ||
	    hops != __atomic_load_n(&state->hops, __ATOMIC_SEQ_CST))
		proven &= ~DMG_WALK_CPU;
	if (walks->suspects && !drops_have_ended(monitor))
		proven &= ~DMG_WALK_TRACKED;
	sweep(monitor, &regions, DMG_COMMAND_END_SEARCH, proven);
	if (proven & DMG_WALK_CPU)
		walks->settled = walks->number;
	note_mended(walks, done, &before, &after);
	walks->adopts = false;
	if (parts & possible & ~done)
		return -EIO;
	return again || parts_owed(walks, &after) & possible ? WALK_AGAIN : 0;
}
