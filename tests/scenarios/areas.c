// SPDX-License-Identifier: GPL-2.0
/* Bugs in the life of a process's mapping: mmap, fork, split, move, protect, copy and close. */
#include "steps.h"

static void fail_half_way(void)
{
	struct buffer buffer = allocate();
	struct map_style style = { .rule = buggy() ? BUGGY_FAIL_AND_FREE : BUGGY_FAIL_ZAP_AND_FREE,
				   .must_fail = true };

	examine(part(map_with(whole(buffer), style), 0, 1));
}

static struct mapping map_until_close(void)
{
	struct map_style style = { .rule = buggy() ? BUGGY_FIRST_CLOSE_FREES :
						     BUGGY_LAST_CLOSE_FREES };

	return map_with(whole(allocate()), style);
}

static struct mapping forked_copy(struct mapping mapping)
{
	mapping.actor = actor_fork(mapping.actor, "copy");
	return mapping;
}

static void close_after_split(void)
{
	struct mapping mapping = map_until_close();

	unmap_area(part(mapping, 0, 1));
	examine(part(mapping, 1, mapping.span.pages - 1));
}

/* The parent only drops a reference. The copy is who holds the mapping. */
static void close_after_fork(void)
{
	struct mapping mapping = map_until_close();
	struct mapping copy = forked_copy(mapping);

	unmap_area(mapping);
	examine(copy);
}

static void exit_after_fork(void)
{
	struct mapping mapping = map_until_close();

	actor_exit(forked_copy(mapping).actor);
	examine(mapping);
}

static void close_after_move(void)
{
	examine(move(map_until_close()));
}

static void second_mmap_takes_the_slot(void)
{
	struct map_style style = { .rule = buggy() ? BUGGY_CLOSE_FREES_NEWEST :
						     BUGGY_LAST_CLOSE_FREES };
	struct mapping first = map_with(whole(allocate()), style);
	struct mapping second = map_with(whole(allocate()), style);

	unmap_area(first);
	examine(second);
}

static void free_with_forked_copies(void)
{
	struct buffer buffer = allocate();
	struct mapping mapping = map(inner_pages(buffer));
	struct mapping copy = forked_copy(mapping);

	copy.actor->holds_mapping = true;
	forked_copy(copy).actor->holds_mapping = true;
	free_and_examine(buffer, mapping);
}

static void fork_after_free(void)
{
	struct buffer buffer = allocate();
	struct mapping mapping = map(inner_pages(buffer));

	free_and_examine(buffer, mapping);
	forked_copy(mapping);
}

static void free_after_move(void)
{
	struct buffer buffer = allocate();

	free_and_examine(buffer, move(map(inner_pages(buffer))));
}

static void free_while_inaccessible(void)
{
	struct buffer buffer = allocate();
	struct mapping mapping = map(inner_pages(buffer));

	protect(mapping, PROT_NONE);
	if (!buggy())
		zap(mapping);
	free_buffer(buffer);
	hand_to_new_owner(buffer.id);
	protect(mapping, PROT_READ);
	examine(mapping);
}

/* A write gives the process its own copy. The driver takes that to be so for every page. */
static void free_after_copy_on_write(void)
{
	struct buffer buffer = allocate();
	struct mapping mapping = map_with(whole(buffer), (struct map_style){ .is_private = true });
	unsigned int copied = buggy() ? buffer.pages - 1 : buffer.pages;

	for (unsigned int page = 0; page < copied; page++)
		check("write", actor_write(run.holder, part(mapping, page, 1).address,
					   BUGGY_OLD_OWNER_CANARY));
	free_buffer(buffer);
	examine(part(mapping, buffer.pages - 1, 1));
}

/* The extra entry lands on a neighbour's. The page that it displaces is no longer mapped. */
static void overwrite_a_live_entry(void)
{
	struct buffer buffer = allocate();
	struct buffer neighbour = allocate_as(PAGES, 1, BUGGY_RECLAIMABLE);
	unsigned int wanted = buffer.pages - 1;
	struct mapping area = map_nothing(whole(buffer));
	struct mapping last = part(area, wanted, 1);
	struct mapping neighbours = last;

	neighbours.span = whole(neighbour);
	install(neighbours, BUGGY_APPLY_TO_RANGE, false);
	install(part(area, 0, buggy() ? wanted + 1 : wanted), BUGGY_APPLY_TO_RANGE, false);
	zap_by_address(part(area, 0, wanted));
	if (buggy())
		free_buffer(neighbour);
	free_buffer(buffer);
	examine(last);
}

/* zap_vma_ptes does nothing with a range that is too long, and does not say so. */
static void zap_has_no_effect(void)
{
	struct buffer buffer = allocate();
	struct mapping mapping = map(inner_pages(buffer));

	zap_by_address(part(mapping, 0, mapping.span.pages + 1));
	free_and_examine(buffer, mapping);
}

/* One map and one unmap, so the driver's own count is 0 at the free. */
static void map_lands_after_unmap(void)
{
	struct buffer buffer = allocate();
	struct mapping area = map_nothing(inner_pages(buffer));

	if (buggy())
		zap_by_address(area);
	install(area, run.scenario.api, false);
	if (!buggy())
		zap_by_address(area);
	free_buffer(buffer);
	examine(area);
}

const struct script area_scripts[] = {
	{
		.name = "forked-copies",
		.shape = 1,
		.play = free_with_forked_copies,
		.crossings =
			CROSSINGS({ BUGGY_REMAP_PFN_RANGE, PAGES }, { BUGGY_INSERT_MIXED, PAGES }),
	},
	{
		.name = "worker-frees-forked-copies",
		.shape = 1,
		.play = free_with_forked_copies,
		.site = BUGGY_IN_WORKER,
		.crossings = CROSSINGS({ BUGGY_INSERT_PFN, COMPOUND }),
	},
	{
		.name = "fork-after-free",
		.shape = 1,
		.play = fork_after_free,
		.crossings = CROSSINGS({ BUGGY_REMAP_PFN_RANGE, PAGES }),
	},
	{
		.name = "free-after-move",
		.shape = 1,
		.play = free_after_move,
		.crossings = CROSSINGS({ BUGGY_INSERT_PFN, PAGES },
				       { BUGGY_REMAP_PFN_RANGE, HUGE_COMPOUND },
				       { BUGGY_INSERT_PFN_PMD, HUGE_COMPOUND }),
	},
	{
		.name = "free-while-inaccessible",
		.shape = 1,
		.play = free_while_inaccessible,
		.crossings = CROSSINGS({ BUGGY_REMAP_PFN_RANGE, PAGES },
				       { BUGGY_INSERT_PFN_PMD, HUGE_COMPOUND }),
	},
	{
		.name = "free-after-copy-on-write",
		.shape = 1,
		.play = free_after_copy_on_write,
		.crossings = CROSSINGS({ BUGGY_REMAP_PFN_RANGE, NON_COMPOUND }),
	},
	{
		.name = "mmap-fails-half-way",
		.shape = 2,
		.play = fail_half_way,
		.crossings =
			CROSSINGS({ BUGGY_REMAP_PFN_RANGE, PAGES }, { BUGGY_INSERT_PFN, VMALLOC },
				  { BUGGY_REMAP_PFN_RANGE, POOL }),
	},
	{
		.name = "close-after-split",
		.shape = 3,
		.play = close_after_split,
		.crossings =
			CROSSINGS({ BUGGY_REMAP_PFN_RANGE, PAGES }, { BUGGY_DMA_MMAP, COHERENT },
				  { BUGGY_REMAP_PFN_RANGE, POOL }),
	},
	{
		.name = "close-after-fork",
		.shape = 3,
		.play = close_after_fork,
		.crossings =
			CROSSINGS({ BUGGY_REMAP_PFN_RANGE, NON_COMPOUND },
				  { BUGGY_INSERT_PFN, PAGES }, { BUGGY_INSERT_PFN, POOL_COUNTED }),
	},
	{
		.name = "exit-after-fork",
		.shape = 3,
		.play = exit_after_fork,
		.crossings = CROSSINGS({ BUGGY_REMAP_PFN_RANGE, PAGES }),
	},
	{
		.name = "close-after-move",
		.shape = 3,
		.play = close_after_move,
		.crossings = CROSSINGS({ BUGGY_REMAP_PFN_RANGE, COMPOUND },
				       { BUGGY_INSERT_MIXED, PAGES }),
	},
	{
		.name = "second-mmap-takes-the-slot",
		.shape = 4,
		.play = second_mmap_takes_the_slot,
		.crossings = CROSSINGS({ BUGGY_INSERT_PFN, PAGES }, { BUGGY_INSERT_PFN, POOL }),
	},
	{
		.name = "overwrite-a-live-entry",
		.shape = 5,
		.play = overwrite_a_live_entry,
		.crossings = CROSSINGS({ BUGGY_APPLY_TO_RANGE, PAGES }),
	},
	{
		.name = "zap-has-no-effect",
		.shape = 10,
		.play = zap_has_no_effect,
		.crossings = CROSSINGS({ BUGGY_INSERT_PFN, PAGES }, { BUGGY_INSERT_PFN, POOL }),
	},
	{
		.name = "map-lands-after-unmap",
		.shape = 16,
		.play = map_lands_after_unmap,
		.crossings =
			CROSSINGS({ BUGGY_REMAP_PFN_RANGE, PAGES }, { BUGGY_INSERT_PFN, COMPOUND },
				  { BUGGY_REMAP_PFN_RANGE, POOL }),
	},
	{ 0 },
};
