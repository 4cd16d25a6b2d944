/* SPDX-License-Identifier: GPL-2.0 */
/* Finds who holds an ordinary mapping of a freed page. There is no record, so tables are read. */
#ifndef DMG_RESPOND_ORDINARY_H
#define DMG_RESPOND_ORDINARY_H

#include "respond/violation.h"

/* Interrupts may be off, so a hook gives up after 4 GiB of entries. */
#define RUNS_IN_A_HOOK (1U << 16)

/* Looks in the next run for a frame in [pfn, pfn + pages), and leaves it in work->record. */
VERIFIED_ALONE int run_maps_block(struct work *work, u64 pfn, u64 pages)
{
	for (u32 i = 0; work && i < DMG_CHUNK_PAGES; i++) {
		u64 address = work->run.address + ((u64)i << PAGE_SHIFT);

		if (work->run.pfns[i] - pfn >= pages || !(work->run.present >> i & 1) ||
		    address < work->cursor.start || address >= work->cursor.end)
			continue;
		work->record.address = address;
		work->record.pfn = work->run.pfns[i];
		return true;
	}
	return false;
}

VERIFIED_ALONE int seek_step(struct work *work)
{
	if (!work || work->cursor.next >= work->cursor.end)
		return LOOP_STOP;
	work->cursor.next = read_run(&work->run, work->record.space, work->cursor.next, false);
	work->cursor.found = work->run.present && run_maps_block(work, work->cursor.sought_pfn,
								 work->cursor.sought_pages);
	return work->cursor.found ? LOOP_STOP : LOOP_ON;
}

static long seek_callback(u32 round, struct loop *loop)
{
	return stop_if(seek_step(loop->work));
}

/* Searches work->cursor's range of the address space. On success work->record is the mapping. */
VERIFIED_ALONE int seek_block(struct work *work, u64 mm, u64 pfn, u64 pages, u32 most_runs)
{
	struct loop loop = { work };

	if (!work)
		return false;
	work->record = (struct dmg_mapping){ .space = mm, .pfn = pfn, .domain = DMG_DOMAIN_CPU };
	work->cursor.sought_pfn = pfn;
	work->cursor.sought_pages = pages;
	bpf_loop(most_runs, seek_callback, &loop, 0);
	return work->cursor.found != 0;
}

/* The free erases what the page belonged to, and with it the way to tell old holders from new. */
INLINE void describe_search(struct dmg_search *search, u64 pfn, u32 order)
{
	u64 page = page_of(pfn);
	u64 owner = (u64)BPF_CORE_READ((struct page *)page, mapping);

	if (owner & PAGE_MAPPING_ANON)
		owner = (u64)BPF_CORE_READ((struct anon_vma *)(owner & ~PAGE_MAPPING_FLAGS), root);
	search->pfn = pfn;
	search->pages = 1ULL << order;
	search->owner = owner;
	search->index = BPF_CORE_READ((struct folio *)page, index);
	search->mapcount = page_raw_mapcount(page);
}

/* Whether the area mapped the block before its free, and is not that of its next owner. */
INLINE bool area_held_block(struct vm_area_struct *area, const struct dmg_mapping *mapping,
			    const struct dmg_search *search)
{
	u64 index = BPF_CORE_READ(area, vm_pgoff) +
		    ((mapping->address - BPF_CORE_READ(area, vm_start)) >> PAGE_SHIFT);

	if (!search->owner)
		return area_may_be_raw(area) &&
		       page_raw_mapcount(page_of(search->pfn)) <= search->mapcount;
	return index == search->index + (mapping->pfn - search->pfn) &&
	       (search->owner == (u64)BPF_CORE_READ(area, anon_vma, root) ||
		search->owner == (u64)BPF_CORE_READ(area, vm_file, f_mapping));
}

/*
 * Looks at the running process. Others are too many to search in a hook; the daemon does that.
 * Returns whether the policy lets the free pass.
 */
VERIFIED_ALONE int judge_ordinary_mapping(struct work *work, u64 pfn, u32 order)
{
	u64 mm = task_own_mm(current_task());

	if (!work)
		return 0;
	cursor_set(work, 0, BPF_CORE_READ((struct mm_struct *)mm, task_size));

	bool held_here = seek_block(work, mm, pfn, 1ULL << order, RUNS_IN_A_HOOK);

	if (!held_here)
		work->record.space = 0;
	work->record.device = file_device(device_being_called());
	/* An exception for this process says nothing of another that maps the page. */
	rule_on_free(work, !order && !page_raw_mapcount(page_of(pfn)));
	if (take_exception(work))
		return true;

	bool first = !work->finding.pages;

	finding_open(work, &work->record, DMG_FREE_BEFORE_UNMAP,
		     work->can_hold && !is_waived(work));
	work->finding.ordinary |= first;
	work->finding.confirmed = true;
	if (held_here)
		finding_add_holder(work, true);
	describe_search(&work->finding.search, pfn, order);
	work->finding.search.contain = work->finding.killing && ruled_mode(work) != DMG_MODE_AUDIT;
	work->finding.search.free_stack = work->stack;
	return is_waived(work);
}

#endif
