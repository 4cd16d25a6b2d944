/* SPDX-License-Identifier: GPL-2.0 */
/* Turns the arguments of a map call into a claim, for the entry hooks and the gate alike. */
#ifndef DMG_REQUESTS_H
#define DMG_REQUESTS_H

#include "call.h"
#include "core_claim.h"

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

/* The target is an area or an IOMMU domain. Returns whether there is a claim now. */
VERIFIED_ALONE int request_map(u32 function, u64 target, u64 address, u64 pfn, u64 pages)
{
	if (!pages || !range_may_hold_ram(pfn, pages))
		return false;

	struct dmg_mapping request = {
		.space = map_space(function, target),
		.address = address,
		.pfn = pfn,
		.uid = (u32)bpf_get_current_uid_gid(),
	};

	if (function != DMG_MAP_IOMMU) {
		request.domain = DMG_DOMAIN_CPU;
		request.device = area_device(target);
		return claim_open(&request, pages, function);
	}
	if (is_firmware_window(address, pfn << PAGE_SHIFT, pages << PAGE_SHIFT))
		return false;
	request.domain = DMG_DOMAIN_IOMMU;
	request.device = device_being_called();
	if (request.device) {
		request.process = process_word(current_task());
		remember_current_process(request.process);
	}
	return claim_open(&request, pages, function);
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
	work->map_call.space = space;
	work->map_call.address = page_start(address);
	work->map_call.failed = !may_have_mapped;
	work->stack = remember_stack(hit->ctx, false);
	call_core(hit, work, OPERATION_SETTLE);
}

#endif
