// SPDX-License-Identifier: GPL-2.0
#include "alert/stack.h"

#include <fnmatch.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "gate.h"

#define STORY_FRAMES 4

/* Each list holds shell patterns for functions that are built into the kernel. */
static const char tracing[] =
	"bpf_prog_* bpf_trampoline_* bpf_trace_run* __bpf_trace_* bpf_get_stack* __traceiter_* "
	"perf_trace_* "
	"ftrace_* arch_ftrace_* *kretprobe_trampoline* *rethook_trampoline* return_to_handler 0x*";

static const char allocator[] =
	"free_unref_* *free_frozen_pages* __free_pages* free_pages free_pages_exact free_pages_prepare "
	"___free_pages free_pcp_prepare free_the_page free_compound_page free_transhuge_page "
	"*free_contig_* free_prepared_contig_range free_pages_bulk free_huge_page free_huge_folio "
	"destroy_large_folio folio_put __folio_put __folio_put_small __folio_put_large folio_put_refs "
	"folios_put folios_put_refs put_page put_pages_list release_pages __pagevec_release "
	"__folio_batch_release";

/* Other code that frees or maps what its caller hands it. */
static const char wrappers[] =
	"*folio_put* put_page* *put_pages vm_area_free_pages *unpin_user_* unpin_folio* gup_put_folio "
	"*page_frag_* vfree vfree_atomic __vunmap __vfree kvfree kfree free_large_kmalloc "
	"skb_release_* skb_free_* *kfree_skb* *consume_skb* sk_skb_reason_drop napi_*skb* "
	"skb_attempt_defer_free *xdp_return* *page_pool_* *put_netmem "
	"mempool_free* __dma_free_pages "
	"dma_free_* dma_direct_free* __dma_direct_free* dmam_free_* dma_common_* "
	"*iommu_dma_* *iommu_map* dma_map_* __dma_map_* dma_alloc_* dma_mmap_* dma_direct_mmap "
	"*remap_pfn_range* vm_iomap_memory insert_pfn* insert_page* vmf_insert_* *vm_insert_* "
	"*vm_map_pages* remap_vmalloc_range* vmap vm_map_ram *apply_to_*page_range";

/* These call a driver. If one seems to free a page, the driver's function ended in a tail call. */
static const char dispatchers[] =
	"process_one_work process_scheduled_works worker_thread kthread tasklet_action* "
	"call_timer_fn __hrtimer_run_queues *napi_poll net_rx_action __handle_irq_event_percpu "
	"*_sys_ioctl vfs_ioctl vfs_read vfs_write __fput remove_vma vma_close vms_complete_munmap_vmas";

/* Core mm frees pages as part of its normal work. The fault lies with whoever left one mapped. */
static const char core_mm[] =
	"tlb_* __tlb_* free_page*_and_swap_cache free_folio_and_swap_cache zap_* unmap_* exit_mmap "
	"lru_* folio_batch_move_lru folio_add_lru shrink_* evict_folios move_folios_to_lru "
	"truncate_inode_* invalidate_* mapping_try_invalidate shmem_* remove_inode_hugepages "
	"migrate_* putback_movable_pages folio_putback_* do_wp_page wp_page_copy collapse_* "
	"*free_slab discard_slab __unfreeze_partials __put_partials "
	"delayed_vfree_work *free_rcu* kmem_cache_free* rcu_do_batch";

struct site stack_site(const struct dmg_frame *frame)
{
	const char *text = frame->text;
	const char *module = strchr(text, '[');
	struct site site = {};

	snprintf(site.function, sizeof(site.function), "%.*s", (int)strcspn(text, ".+ "), text);
	if (module)
		snprintf(site.module, sizeof(site.module), "%.*s", (int)strcspn(module + 1, "] "),
			 module + 1);
	return site;
}

static bool matches(const struct site *site, const char *patterns)
{
	while (!site->module[0] && *patterns) {
		size_t length = strcspn(patterns, " ");
		char pattern[64];

		snprintf(pattern, sizeof(pattern), "%.*s", (int)length, patterns);
		if (!fnmatch(pattern, site->function, 0))
			return true;
		patterns += length + (patterns[length] != '\0');
	}
	return false;
}

static bool is_tracing(const struct site *site)
{
	return text_has_word("bpf __builtin__ftrace " DMG_GATE_MODULE, " ", site->module) ||
	       matches(site, tracing);
}

static struct stack below(struct stack stack, size_t frames)
{
	return (struct stack){ stack.frames + frames, stack.depth - frames };
}

struct stack stack_without_tracing(const struct dmg_frame *frames, size_t depth)
{
	struct stack stack = { frames, depth };

	while (stack.depth) {
		struct site site = stack_site(stack.frames);

		if (!is_tracing(&site))
			break;
		stack = below(stack, 1);
	}
	return stack;
}

static bool is_trampoline(const struct dmg_frame *frame)
{
	return !fnmatch("bpf_trampoline_*", frame->text, 0);
}

bool stack_frame_is_a_hooks(struct stack stack, size_t index)
{
	const struct dmg_frame *frame = &stack.frames[index];

	return is_trampoline(frame) ||
	       (index >= 2 && is_trampoline(frame - 1) &&
		!strcmp(stack_site(frame).function, stack_site(frame - 2).function));
}

struct stack stack_past(struct stack stack, bool (*is_passed)(const struct site *, const void *),
			const void *context)
{
	for (size_t depth = stack.depth ? stack.depth - 1 : 0; depth; depth--) {
		struct site site = stack_site(&stack.frames[depth - 1]);

		if (is_passed(&site, context))
			return below(stack, depth);
	}
	return stack;
}

bool is_on_every_stack(const char *function, const char *module)
{
	struct site site = {};

	snprintf(site.function, sizeof(site.function), "%s", function);
	return (!*module || !strcmp(module, "kernel")) &&
	       (matches(&site, allocator) || matches(&site, tracing));
}

struct stack stack_past_allocator(struct stack stack)
{
	return stack.depth && !stack_site(stack.frames).module[0] ? below(stack, 1) : stack;
}

/* The stack from the first frame that is neither tracing code nor a wrapper. */
static struct stack from_caller(struct stack stack)
{
	for (; stack.depth; stack = below(stack, 1)) {
		struct site site = stack_site(stack.frames);

		if (!is_tracing(&site) && !matches(&site, allocator) && !matches(&site, wrappers))
			break;
	}
	return stack;
}

/* The stack from the first frame of the module, or none. */
static struct stack from_module(struct stack stack, const char *module)
{
	while (stack.depth && (!*module || strcmp(stack_site(stack.frames).module, module) != 0))
		stack = below(stack, 1);
	return stack;
}

static struct site top_site(struct stack stack)
{
	return stack.depth ? stack_site(stack.frames) : (struct site){};
}

/* No list has every helper of the kernel's through which a device's driver frees or maps. */
static struct stack past_helpers(struct stack stack, const char *device_module)
{
	struct stack driver = from_module(stack, device_module);

	return !top_site(stack).module[0] && driver.depth ? driver : stack;
}

static uint64_t hash_site(uint64_t hash, struct site site)
{
	return hash_text(hash_text(hash, site.function), site.module);
}

uint64_t fingerprint_seed(const char *kind, const char *domain)
{
	return hash_text(hash_text(FNV_SEED, kind), domain);
}

struct blame stack_blame(const char *kind, const char *domain, struct stack free, struct stack map,
			 const char *device_module)
{
	struct stack mapper = past_helpers(from_caller(map), device_module);
	struct stack guilty = from_caller(free);
	struct site freer = top_site(guilty);
	bool is_bystander =
		!guilty.depth || matches(&freer, core_mm) || matches(&freer, dispatchers);

	guilty = past_helpers(guilty, device_module);
	if (mapper.depth && is_bystander && !top_site(guilty).module[0])
		guilty = mapper;

	struct blame blame = { .guilty = top_site(guilty), .mapper = top_site(mapper) };

	blame.fingerprint = hash_site(fingerprint_seed(kind, domain), blame.guilty);
	blame.signature = hash_site(blame.fingerprint, blame.mapper);
	for (size_t i = 0; i < STORY_FRAMES && i < guilty.depth; i++)
		blame.signature = hash_text(blame.signature, guilty.frames[i].text);
	return blame;
}
