// SPDX-License-Identifier: GPL-2.0
/* Correct drivers that look like buggy ones. None of these may raise an alert. */
#include "steps.h"

#include <sys/syscall.h>

#define DUMMY_MAPPINGS 70000 /* more than a 16-bit count holds */
#define SMALL_BUFFERS  4
#define REUSE_ATTEMPTS 8

static void use_and_free(struct buffer buffer, struct buggy_span span)
{
	struct mapping mapping = map(span);

	zap(mapping);
	free_buffer(buffer);
	examine(mapping);
}

static void plain_use(void)
{
	struct buffer buffer = allocate();

	use_and_free(buffer, inner_pages(buffer));
}

/* The tails were freed a moment ago and have count 0, yet they are live again. */
static void tails_of_a_reused_block(void)
{
	struct buffer buffer = allocate();
	bool is_reused = false;

	for (int attempt = 0; attempt < REUSE_ATTEMPTS && !is_reused; attempt++) {
		uint64_t old_pfn = page_state(buffer.id, 0).pfn;

		free_buffer(buffer);
		buffer = allocate();
		is_reused = page_state(buffer.id, 0).pfn == old_pfn;
	}
	require(is_reused, "the same block comes back");
	use_and_free(buffer, inner_pages(buffer));
}

static void same_page_again(void)
{
	run.options.pages = 1;
	tails_of_a_reused_block();
}

/* Pages leave the pool for the allocator, and come back to the driver from there. */
static void pool_spills(void)
{
	struct buffer pooled = allocate_as(POOL, 2 * BUGGY_POOL_CAPACITY, BUGGY_RECLAIMABLE);
	struct buffer buffer;

	free_buffer(pooled);
	buffer = allocate_as(run.scenario.form, BUGGY_POOL_CAPACITY, BUGGY_RECLAIMABLE);
	examine(map(whole(buffer)));
}

/* The pages are mapped for DMA before they enter the pool, and once more while they are in it. */
static void pool_keeps_dma_mappings(void)
{
	struct buffer buffer = allocate();
	struct mapping before = map(whole(buffer));
	struct mapping during;

	free_buffer(buffer);
	during = map(whole(buffer));
	hand_to_new_owner(buffer.id);
	zap(before);
	zap(during);
	examine(before);
}

/* The free of one page must not be taken for the free of its neighbours. */
static void neighbours_stay_mapped(void)
{
	struct buffer buffer = allocate();
	struct buffer others[2] = { allocate(), allocate() };
	struct mapping mapping = map(whole(buffer));

	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		use_and_free(others[i], whole(others[i]));
	examine(mapping);
}

/* The last read is a new map, made with no call on the device. */
static void fault_again(void)
{
	struct mapping mapping = map(whole(allocate()));

	zap(mapping);
	pause_at(PAUSE_MAPPED);
	examine(mapping);
}

static void one_page_everywhere(void)
{
	struct buffer buffer = allocate_as(PAGES, 1, BUGGY_RECLAIMABLE);

	use_and_free(buffer, (struct buggy_span){ .buffer = buffer.id,
						  .pages = DUMMY_MAPPINGS,
						  .same_page = true });
}

static void free_domain_with_mappings(void)
{
	struct buffer buffer = allocate();
	struct mapping mapping = map(whole(buffer));

	call_driver(run.holder, "free the domain", BUGGY_FREE_DOMAIN, &mapping.domain);
	free_buffer(buffer);
	examine(mapping);
}

static void user_memory_mapped_raw(void)
{
	struct buffer buffer = allocate();
	struct mapping mapping = map(whole(buffer));

	unmap_user_memory(buffer);
	zap(mapping);
	free_buffer(buffer);
	examine(mapping);
}

static void small_buffers_share_a_page(void)
{
	struct buffer buffer = allocate_as(PAGES, 1, BUGGY_RECLAIMABLE);
	struct map_style style = { .bytes = page_bytes(1) / SMALL_BUFFERS };
	struct mapping mappings[SMALL_BUFFERS];

	for (int i = 0; i < SMALL_BUFFERS; i++, style.byte_offset += style.bytes)
		mappings[i] = map_with(whole(buffer), style);
	for (int i = 0; i < SMALL_BUFFERS; i++)
		zap(mappings[i]);
	free_buffer(buffer);
	examine(mappings[0]);
}

static struct mapping map_until_close(void)
{
	return map_with(whole(allocate()), (struct map_style){ .rule = BUGGY_LAST_CLOSE_FREES });
}

static void free_after_munmap(void)
{
	struct mapping mapping = map_until_close();

	unmap_area(mapping);
	examine(mapping);
}

static void free_after_exit(void)
{
	struct mapping mapping = map_until_close();

	actor_exit(run.holder);
	examine(mapping);
}

static void free_after_mapping_over(void)
{
	struct mapping mapping = map_until_close();

	check("mmap",
	      actor_syscall(run.holder, "mmap", SYS_mmap,
			    (long[6]){ (long)mapping.address, (long)page_bytes(mapping.span.pages),
				       PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1 }));
	examine(mapping);
}

static void free_after_moving_and_unmapping(void)
{
	struct mapping mapping = move(map_until_close());

	unmap_area(mapping);
	examine(mapping);
}

/* Splitting a raw huge entry removes it. */
static void free_after_huge_split(void)
{
	struct buffer buffer = allocate();
	struct mapping mapping = map(whole(buffer));

	protect(part(mapping, 1, 1), PROT_NONE);
	free_buffer(buffer);
	examine(mapping);
}

/* The mapping has references of its own. */
static void driver_lets_go_first(void)
{
	struct buffer buffer = allocate();
	struct mapping mapping = map(whole(buffer));

	free_buffer(buffer);
	examine(mapping);
}

#ifdef __x86_64__
/* Intel's IOMMU driver removes all of a superpage when asked for its first page. */
static void unmap_takes_more_than_asked(void)
{
	struct buffer buffer = allocate();
	struct mapping mapping = map(whole(buffer));

	require(unmap_device_bytes(mapping, page_bytes(1)) == page_bytes(buffer.pages),
		"the whole superpage goes");
	free_buffer(buffer);
	examine(mapping);
}
#endif

static struct buffer freed_buffer(void)
{
	struct buffer buffer = allocate();

	free_buffer(buffer);
	return buffer;
}

/* The entry is taken, so the call succeeds and changes nothing. */
static void entry_is_taken(void)
{
	struct mapping mapping = map_nothing(whole(allocate()));
	struct mapping stale = mapping;

	install(mapping, run.scenario.api, false);
	stale.span = whole(freed_buffer());
	install(stale, run.scenario.api, true);
	examine(stale);
}

/* The kernel rejects the call itself: a range that is no whole page, or a page with count 0. */
static void map_is_rejected(void)
{
	struct map_style style = { .bytes = 1, .byte_offset = 1, .must_fail = true };

	examine(map_with(whole(freed_buffer()), style));
}

#define HARMLESS(script_name, function) \
	.name = (script_name), .violation = NO_VIOLATION, .play = (function)

const struct script harmless_scripts[] = {
	{
		HARMLESS("bar", plain_use),
		.crossings = CROSSINGS({ BUGGY_REMAP_PFN_RANGE, BAR }, { BUGGY_IOMMU_MAP, BAR },
				       { BUGGY_GPU_MAP, BAR }),
	},
	{
		HARMLESS("tails-of-a-reused-block", tails_of_a_reused_block),
		.crossings = CROSSINGS({ BUGGY_REMAP_PFN_RANGE, NON_COMPOUND },
				       { BUGGY_INSERT_PFN, COMPOUND }, { BUGGY_DMA_MMAP, COHERENT },
				       { BUGGY_DMA_MAP_PAGE, NON_COMPOUND },
				       { BUGGY_REMAP_PFN_RANGE, HUGE_NON_COMPOUND },
				       { BUGGY_GPU_MAP, NON_COMPOUND }),
	},
	{
		HARMLESS("same-page-again", same_page_again),
		.crossings =
			CROSSINGS({ BUGGY_INSERT_PFN, PAGES }, { BUGGY_GPU_MAP, PAGES },
				  { BUGGY_REMAP_PFN_RANGE, POOL }, { BUGGY_GPU_MAP, POOL_COUNTED }),
	},
	{
		HARMLESS("pool-spills", pool_spills),
		.crossings = CROSSINGS({ BUGGY_GPU_MAP, PAGES }, { BUGGY_GPU_MAP, VMALLOC }),
	},
	{
		HARMLESS("pool-keeps-dma-mappings", pool_keeps_dma_mappings),
		.crossings =
			CROSSINGS({ BUGGY_DMA_MAP_SG, POOL }, { BUGGY_DMA_MAP_SG, POOL_COUNTED }),
	},
	{
		HARMLESS("block-freed-page-by-page", plain_use),
		.crossings = CROSSINGS({ BUGGY_REMAP_PFN_RANGE, SPLIT_BLOCK },
				       { BUGGY_IOMMU_MAP, SPLIT_BLOCK }),
	},
	{
		HARMLESS("neighbours-stay-mapped", neighbours_stay_mapped),
		.crossings = CROSSINGS({ BUGGY_REMAP_PFN_RANGE, NON_COMPOUND },
				       { BUGGY_DMA_MAP_SG, PAGES }),
	},
	{
		HARMLESS("fault-again", fault_again),
		.crossings = CROSSINGS({ BUGGY_INSERT_PFN, PAGES }),
	},
	{
		HARMLESS("one-page-everywhere", one_page_everywhere),
		.crossings = CROSSINGS({ BUGGY_APPLY_TO_RANGE, PAGES }, { BUGGY_IOMMU_MAP, PAGES }),
	},
	{
		HARMLESS("free-domain-with-mappings", free_domain_with_mappings),
		.crossings =
			CROSSINGS({ BUGGY_IOMMU_MAP, PAGES }, { BUGGY_IOMMU_MAP, HUGE_COMPOUND },
				  { BUGGY_GPU_MAP, PAGES }, { BUGGY_GPU_MAP, POOL }),
	},
	{
		HARMLESS("user-memory-mapped-raw", user_memory_mapped_raw),
		.crossings = CROSSINGS({ BUGGY_REMAP_PFN_RANGE, PINNED },
				       { BUGGY_INSERT_PFN, REFERENCED },
				       { BUGGY_REMAP_PFN_RANGE, HUGE_PINNED },
				       { BUGGY_DMA_MAP_SG, REFERENCED }, { BUGGY_GPU_MAP, PINNED }),
	},
	{
		HARMLESS("small-buffers-share-a-page", small_buffers_share_a_page),
		.crossings = CROSSINGS({ BUGGY_DMA_MAP_PAGE, PAGES }),
	},
	{
		HARMLESS("free-after-munmap", free_after_munmap),
		.crossings = CROSSINGS({ BUGGY_REMAP_PFN_RANGE, PAGES },
				       { BUGGY_INSERT_PFN_PMD, HUGE_COMPOUND }),
	},
	{
		HARMLESS("free-after-exit", free_after_exit),
		.crossings = CROSSINGS({ BUGGY_INSERT_MIXED, PAGES }, { BUGGY_DMA_MMAP, COHERENT }),
	},
	{
		HARMLESS("free-after-mapping-over", free_after_mapping_over),
		.crossings = CROSSINGS({ BUGGY_REMAP_PFN_RANGE, PAGES }),
	},
	{
		HARMLESS("free-after-moving-and-unmapping", free_after_moving_and_unmapping),
		.crossings = CROSSINGS({ BUGGY_INSERT_PFN, PAGES }),
	},
	{
		HARMLESS("free-after-huge-split", free_after_huge_split),
		.crossings = CROSSINGS({ BUGGY_INSERT_PFN_PMD, HUGE_COMPOUND }),
	},
	{
		HARMLESS("driver-lets-go-first", driver_lets_go_first),
		.crossings =
			CROSSINGS({ BUGGY_INSERT_PAGE, PAGES }, { BUGGY_INSERT_PAGE, COMPOUND },
				  { BUGGY_INSERT_PAGE, VMALLOC }, { BUGGY_DMA_MMAP, SCATTERED },
				  { BUGGY_INSERT_PAGE, POOL_COUNTED }),
	},
#ifdef __x86_64__
	{
		HARMLESS("unmap-takes-more-than-asked", unmap_takes_more_than_asked),
		.crossings = CROSSINGS({ BUGGY_IOMMU_MAP, HUGE_COMPOUND }),
	},
#endif
	{
		HARMLESS("entry-is-taken", entry_is_taken),
		.offers_freed_page = true,
		.crossings =
			CROSSINGS({ BUGGY_INSERT_PFN, PAGES }, { BUGGY_APPLY_TO_RANGE, PAGES }),
	},
	{
		HARMLESS("map-is-rejected", map_is_rejected),
		.offers_freed_page = true,
		.crossings = CROSSINGS({ BUGGY_INSERT_PAGE, PAGES }, { BUGGY_IOMMU_MAP, PAGES },
				       { BUGGY_GPU_MAP, POOL }),
	},
	{ 0 },
};
