// SPDX-License-Identifier: GPL-2.0
/*
 * Races a map against a free, one page a round. The caller maps, and a thread on another CPU
 * allocates and frees. A freed page stays on that CPU's own list until the batch is over, so
 * nobody owns it when the map starts, and each round is exactly one violation.
 */
#include <linux/kthread.h>
#include <linux/random.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "buggy.h"

#define RACE_DOMAIN   1
#define RACE_IOVA     SZ_16M
#define RACE_GFP      (GFP_KERNEL | __GFP_RECLAIMABLE | __GFP_NOFAIL)
#define LONGEST_DELAY 13 /* as a power of two, in turns of an empty loop */
#define PROBE_PAGES   (2 * BUGGY_RACE_BATCH)

enum aim {
	AIM_ANYWHERE,
	AIM_AFTER_LAST_PUT, /* the mapper waits for the count to reach 0 */
	AIM_INSIDE_PUT,	    /* and the freer then waits for the map to begin */
};

enum progress {
	NOT_BEGUN,
	BEGUN,
	RETURNED
};

struct round {
	struct page *page;
	struct page *live_buddy;
	enum aim aim;
	unsigned int map_delay;
	unsigned int free_delay;
	enum progress free_progress;
	bool map_has_begun;
	bool is_mapped;
};

struct race {
	struct buggy_race *result;
	struct vm_area_struct *vma;
	struct iommu_domain *domain;
	atomic_t arrivals;
	bool is_over;
	struct round rounds[BUGGY_RACE_BATCH];
	struct page *probes[PROBE_PAGES];
};

/* Returns once both sides have called it equally often. */
static void meet(struct race *race)
{
	int everybody = round_up(atomic_inc_return(&race->arrivals), 2);

	for (unsigned int turns = 1; atomic_read_acquire(&race->arrivals) < everybody; turns++)
		if (!(turns % SZ_64K))
			cond_resched();
}

/* No cpu_relax here or above: an emulator leaves its fast loop for each. */
static void spin(unsigned int turns)
{
	while (turns--)
		barrier();
}

/* Spread over every magnitude, since a call's duration differs widely between machines. */
static unsigned int random_delay(void)
{
	return get_random_u32() % (2U << (get_random_u32() % LONGEST_DELAY));
}

static void prepare_round(struct round *round)
{
	u32 choice = get_random_u32();

	*round = (struct round){ .map_delay = random_delay(), .free_delay = random_delay() };
	if (choice & BIT(0)) {
		/* An odd page with count 0 beside a live even one looks like a block's tail. */
		struct page *pair = alloc_pages(RACE_GFP, 1);
		bool is_odd = choice & BIT(1);

		split_page(pair, 1);
		round->page = pair + is_odd;
		round->live_buddy = pair + !is_odd;
	} else {
		round->page = alloc_page(RACE_GFP);
	}
	if (choice & BIT(2))
		round->aim = choice & BIT(3) ? AIM_INSIDE_PUT : AIM_AFTER_LAST_PUT;
	else if (choice & BIT(3))
		round->free_delay *= 8; /* a map takes longer than a free */
	if (round->aim != AIM_ANYWHERE)
		round->map_delay /= 16;
}

static call_site void buggy_race_free(struct round *round)
{
	spin(round->aim == AIM_ANYWHERE ? round->free_delay : 0);
	smp_store_mb(round->free_progress, BEGUN);
	if (round->aim != AIM_INSIDE_PUT) {
		__free_page(round->page);
	} else if (put_page_testzero(round->page)) {
		/* Opens the window even where a busy host runs only one of the CPUs at a time. */
		while (!READ_ONCE(round->map_has_begun))
			barrier();
		spin(round->free_delay);
		__folio_put(page_folio(round->page));
	}
	smp_store_release(&round->free_progress, RETURNED);
}

/* Allocates on the CPU that freed, to see which mapped pages the allocator hands out. */
static void probe_allocator(struct race *race)
{
	for (unsigned int i = 0; i < PROBE_PAGES; i++)
		race->probes[i] = alloc_page(RACE_GFP);
	for (unsigned int i = 0; i < BUGGY_RACE_BATCH; i++) {
		struct round *round = &race->rounds[i];
		bool is_free = is_free_buddy_page(round->page);

		for (unsigned int probe = 0; probe < PROBE_PAGES; probe++)
			is_free |= race->probes[probe] == round->page;
		race->result->mapped_and_free += round->is_mapped && is_free;
	}
}

static void free_one_batch(struct race *race)
{
	for (unsigned int i = 0; i < BUGGY_RACE_BATCH; i++)
		prepare_round(&race->rounds[i]);
	for (unsigned int i = 0; i < BUGGY_RACE_BATCH; i++) {
		meet(race);
		buggy_race_free(&race->rounds[i]);
	}
	meet(race); /* everything is mapped */
	probe_allocator(race);
	meet(race);
	meet(race); /* nothing is mapped */
	for (unsigned int i = 0; i < PROBE_PAGES; i++)
		__free_page(race->probes[i]);
	for (unsigned int i = 0; i < BUGGY_RACE_BATCH; i++)
		if (race->rounds[i].live_buddy)
			__free_page(race->rounds[i].live_buddy);
}

static int buggy_race_thread(void *argument)
{
	struct race *race = argument;

	do {
		free_one_batch(race);
		cond_resched();
	} while (!READ_ONCE(race->is_over));
	return 0;
}

static call_site bool buggy_race_map(struct race *race, unsigned int index)
{
	unsigned long pfn = page_to_pfn(race->rounds[index].page);
	unsigned long address = race->result->address + index * PAGE_SIZE;
	struct vm_area_struct *vma = race->vma;

	if (!vma)
		return !compat_iommu_map(race->domain, RACE_IOVA + index * PAGE_SIZE, PFN_PHYS(pfn),
					 PAGE_SIZE, IOMMU_READ);
	if (index % 2)
		return vmf_insert_pfn(vma, address, pfn) == VM_FAULT_NOPAGE;
	return !remap_pfn_range(vma, address, pfn, PAGE_SIZE, vma->vm_page_prot);
}

static bool entry_exists(struct race *race, unsigned int index)
{
	char byte;

	if (!race->vma)
		return iommu_iova_to_phys(race->domain, RACE_IOVA + index * PAGE_SIZE);
	return !copy_from_user_nofault(
		&byte, (void __user *)(race->result->address + index * PAGE_SIZE), 1);
}

static void map_one_round(struct race *race, unsigned int index)
{
	struct buggy_race *result = race->result;
	struct round *round = &race->rounds[index];
	enum progress before, after;
	bool was_put;

	if (round->aim != AIM_ANYWHERE)
		while (page_ref_count(round->page) && READ_ONCE(round->free_progress) != RETURNED)
			barrier();
	spin(round->map_delay);
	was_put = !page_ref_count(round->page);
	smp_rmb();
	before = READ_ONCE(round->free_progress);
	smp_store_release(&round->map_has_begun, true);
	result->refused += !buggy_race_map(race, index);
	smp_mb();
	after = READ_ONCE(round->free_progress);

	result->rounds++;
	result->map_first += after == NOT_BEGUN;
	result->free_first += before == RETURNED;
	result->overlapped += after != NOT_BEGUN && before != RETURNED;
	result->in_window += was_put && before == BEGUN;
	result->live_buddy += !!round->live_buddy;
	round->is_mapped = entry_exists(race, index);
	result->mapped += round->is_mapped;
}

static void unmap_batch(struct race *race)
{
	if (race->vma) {
		zap_vma_ptes(race->vma, race->result->address, BUGGY_RACE_BATCH * PAGE_SIZE);
		return;
	}
	/* Run by run, because some IOMMU drivers warn about a hole. */
	for (unsigned int first = 0, end; first < BUGGY_RACE_BATCH; first = end + 1) {
		for (end = first; end < BUGGY_RACE_BATCH && race->rounds[end].is_mapped; end++)
			;
		if (end > first)
			iommu_unmap(race->domain, RACE_IOVA + first * PAGE_SIZE,
				    (end - first) * PAGE_SIZE);
	}
}

static int run_batches(struct race *race)
{
	struct task_struct *freer = kthread_create(buggy_race_thread, race, "buggy_race");

	if (IS_ERR(freer))
		return PTR_ERR(freer);
	get_task_struct(freer);
	kthread_bind(freer, race->result->freeing_cpu);
	wake_up_process(freer);

	for (unsigned int batch = 1; !race->is_over; batch++) {
		for (unsigned int i = 0; i < BUGGY_RACE_BATCH; i++) {
			meet(race);
			map_one_round(race, i);
		}
		meet(race); /* everything is mapped */
		meet(race); /* the allocator is probed */
		unmap_batch(race);
		WRITE_ONCE(race->is_over,
			   batch >= race->result->batches || fatal_signal_pending(current));
		meet(race);
		cond_resched();
	}
	kthread_stop(freer);
	put_task_struct(freer);
	return 0;
}

static int race_cpu_mappings(struct race *race)
{
	int error = -EINVAL;

	mmap_write_lock(current->mm);
	race->vma = buggy_find_area(race->result->address, BUGGY_RACE_BATCH * PAGE_SIZE);
	if (race->vma)
		error = run_batches(race);
	mmap_write_unlock(current->mm);
	return error;
}

int buggy_race(struct client *client, struct buggy_race *request)
{
	unsigned int cpu = request->freeing_cpu;
	struct race *race;
	int error;

	if (cpu >= nr_cpu_ids || !cpu_online(cpu) || cpumask_test_cpu(cpu, current->cpus_ptr))
		return -EINVAL;
	race = kzalloc(sizeof(*race), GFP_KERNEL);
	if (!race)
		return -ENOMEM;
	race->result = request;
	if (request->address) {
		error = race_cpu_mappings(race);
	} else {
		race->domain = buggy_domain(client, RACE_DOMAIN);
		error = IS_ERR(race->domain) ? PTR_ERR(race->domain) : run_batches(race);
	}
	kfree(race);
	return error;
}
