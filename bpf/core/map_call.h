/* SPDX-License-Identifier: GPL-2.0 */
/* Turns the arguments of a map call into a claim, for the entry hooks and the gate alike. */
#ifndef DMG_CORE_MAP_CALL_H
#define DMG_CORE_MAP_CALL_H

#include "core/call.h"
#include "core/pending_map.h"
#include "state/stack_walk.h"

INLINE u64 area_mm(u64 area)
{
	return (u64)BPF_CORE_READ((struct vm_area_struct *)area, vm_mm);
}

INLINE u32 area_device(u64 area)
{
	return file_device(BPF_CORE_READ((struct vm_area_struct *)area, vm_file));
}

INLINE u64 map_space(u32 function, u64 target)
{
	return function == DMG_MAP_IOMMU ? target : area_mm(target);
}

INLINE void describe_cpu_request(struct dmg_mapping *request, u64 area)
{
	request->domain = DMG_DOMAIN_CPU;
	request->uid = (u32)bpf_get_current_uid_gid();
	request->file = (u64)BPF_CORE_READ((struct vm_area_struct *)area, vm_file);
	request->device = file_device((struct file *)request->file);
}

INLINE void describe_device_request(struct dmg_mapping *request, enum dmg_domain domain)
{
	request->domain = domain;
	request->uid = (u32)bpf_get_current_uid_gid();
	request->file = (u64)device_being_called();
	request->device = file_device((struct file *)request->file);
	request->process = request->file ? process_word(current_task()) : 0;
	if (request->process)
		remember_current_process(request->process);
}

/* Only block I/O is done under a plug. */
INLINE void note_disk_traffic(u64 domain)
{
	if (!bpf_core_field_exists(struct task_struct, plug) || interrupt_level() ||
	    !BPF_CORE_READ(current_task(), plug))
		return;

	struct space *space = space_find(domain);

	if (space && !space->carries_disk)
		space->carries_disk = true;
}

/* The target is an area or an IOMMU domain. Returns whether there is a claim now. */
VERIFIED_ALONE int request_map(u32 function, u64 target, u64 address, u64 pfn, u64 pages)
{
	if (!pages || !range_may_hold_ram(pfn, pages))
		return false;

	struct dmg_mapping request = {
		.space = map_space(function, target),
		.address = address,
		.pfn = pfn,
	};

	if (function != DMG_MAP_IOMMU) {
		describe_cpu_request(&request, target);
		return claim_open(&request, pages, function);
	}
	if (is_firmware_window(address, pfn << PAGE_SHIFT, pages << PAGE_SHIFT))
		return false;
	describe_device_request(&request, DMG_DOMAIN_IOMMU);
	note_disk_traffic(target);
	return claim_open(&request, pages, function);
}

/*
 * The kernel counts an ordinary mapping itself, and refuses a free page; only the tags are left
 * to check. Leaves the mapping in work->record.
 */
VERIFIED_ALONE u32 insertion_verdict(struct work *work)
{
	if (!work)
		return DMG_PAGE_LIVE;

	const struct map_call *call = &work->map_call;
	u64 word = word_read(call->pfn);

	work->record = (struct dmg_mapping){
		.space = area_mm(call->target),
		.address = call->address,
		.pfn = call->pfn,
	};
	describe_cpu_request(&work->record, call->target);
	if (!page_refcount(page_head(page_of(call->pfn))))
		return DMG_PAGE_LIVE;
	return word & WORD_HELD ? DMG_PAGE_QUARANTINED :
				  tag_verdict(call->pfn, word, &work->record);
}

INLINE bool page_may_be_stale(u64 pfn)
{
	u64 word = word_read(pfn);

	return word & WORD_HELD || (word & WORD_OWNERSHIP && tenure_of(word) != TENURE_OWNED);
}

INLINE void core_insert(struct work *work)
{
	work->record.stack = work->stack;
	accuse_mapper(work, work->verdict, true);
	work->finding.ordinary = true;
}

INLINE u64 page_start(u64 address)
{
	return address & ~(PAGE_SIZE - 1);
}

/* Entry of a map call. */
INLINE void core_claim(struct work *work)
{
	const struct map_call *call = &work->map_call;

	if (!request_map(call->function, call->target, call->address, call->pfn, call->pages))
		return;

	struct claim *claim = own_claim(map_space(call->function, call->target), call->address);

	if (claim)
		claim_more_pages(claim, MAX_LOOPS);
}

INLINE void map_entered(const struct hit *hit, u32 function, u64 target, u64 address, u64 pfn,
			u64 pages)
{
	SCOPED_WORK(work);

	if (!work)
		return;
	work->map_call = (struct map_call){
		.function = function,
		.target = target,
		.address = page_start(address),
		.pfn = pfn,
		.pages = pages,
	};
	call_core(hit, work, OPERATION_CLAIM);
}

/* For the functions that map a page at a time, over and over from a few places. */
INLINE void take_busy_stack(const struct hit *hit, struct work *work)
{
	u64 slot = first_return_slot(hit->ctx);

	work->stack = recognize_stack(slot);
	if (work->stack) {
		count(DMG_COUNT_STACKS_RECOGNIZED, 1);
		return;
	}
	work->stack = remember_stack(hit->ctx, false);
	if (!(bpf_get_prandom_u32() % LEARN_ONE_IN))
		work->map_call.lesson = slot;
}

INLINE void map_returned(const struct hit *hit, u32 function, u64 target, u64 address,
			 bool may_have_mapped)
{
	u64 space = map_space(function, target);
	struct claim *claim = own_claim(space, page_start(address));

	if (!claim || claim->function != function)
		return;

	SCOPED_WORK(work);

	if (!work)
		return;
	work->map_call.function = function;
	work->map_call.space = space;
	work->map_call.address = page_start(address);
	work->map_call.failed = !may_have_mapped;
	work->map_call.lesson = 0;
	if (!hit->probed && stacks_are_walked() &&
	    (function == DMG_MAP_IOMMU || function == DMG_MAP_INSERT))
		take_busy_stack(hit, work);
	else
		work->stack = remember_stack(hit->ctx, false);
	call_core(hit, work, OPERATION_SETTLE);
}

#endif
