/* SPDX-License-Identifier: GPL-2.0 */
/* Turns a map call's arguments into a pending map, for the entry hooks and the gate alike. */
#ifndef DMG_CORE_MAP_CALL_H
#define DMG_CORE_MAP_CALL_H

#include "core/call.h"
#include "core/pending_map.h"
#include "state/stack_walk.h"

INLINE u64 vma_mm(u64 vma)
{
	return (u64)BPF_CORE_READ((struct vm_area_struct *)vma, vm_mm);
}

INLINE u32 vma_device(u64 vma)
{
	return file_device(BPF_CORE_READ((struct vm_area_struct *)vma, vm_file));
}

INLINE u64 map_space(u32 function, u64 target)
{
	return function == DMG_MAP_IOMMU ? target : vma_mm(target);
}

INLINE void describe_cpu_mapping(struct dmg_mapping *mapping, u64 vma)
{
	mapping->domain = DMG_DOMAIN_CPU;
	mapping->uid = (u32)bpf_get_current_uid_gid();
	mapping->file = (u64)BPF_CORE_READ((struct vm_area_struct *)vma, vm_file);
	mapping->device = file_device((struct file *)mapping->file);
}

INLINE void describe_device_mapping(struct dmg_mapping *mapping, enum dmg_domain domain)
{
	mapping->domain = domain;
	mapping->uid = (u32)bpf_get_current_uid_gid();
	mapping->file = (u64)syscall_chardev();
	mapping->device = file_device((struct file *)mapping->file);
	mapping->process = mapping->file ? process_cookie(current_task()) : 0;
	if (mapping->process)
		save_current_process(mapping->process);
}

/* Only block I/O runs under a blk_plug. check_new_owner() exempts the domains that carry it. */
INLINE void note_disk_traffic(u64 domain)
{
	if (!bpf_core_field_exists(struct task_struct, plug) || interrupt_level() ||
	    !BPF_CORE_READ(current_task(), plug))
		return;

	struct space *space = space_find(domain);

	if (space && !space->carries_disk)
		space->carries_disk = true;
}

/* The target is a vma or an IOMMU domain. Returns whether a pending map was opened. */
GLOBAL_FUNC int begin_pending_map(u32 function, u64 target, u64 address, u64 pfn, u64 pages)
{
	if (!pages || !range_may_hold_ram(pfn, pages))
		return false;

	struct dmg_mapping mapping = {
		.space = map_space(function, target),
		.address = address,
		.pfn = pfn,
	};

	if (function != DMG_MAP_IOMMU) {
		describe_cpu_mapping(&mapping, target);
		return pending_map_open(&mapping, pages, function);
	}
	if (is_firmware_window(address, pfn << PAGE_SHIFT, pages << PAGE_SHIFT))
		return false;
	describe_device_mapping(&mapping, DMG_DOMAIN_IOMMU);
	note_disk_traffic(target);
	return pending_map_open(&mapping, pages, function);
}

/*
 * Checks vm_insert_page(). The kernel counts that mapping itself and rejects a free page, which
 * leaves the quarantine and the owner tags. Fills in scratch->mapping.
 */
GLOBAL_FUNC u32 check_insertion(struct scratch *scratch)
{
	if (!scratch)
		return DMG_PAGE_LIVE;

	const struct map_call *call = &scratch->map_call;
	u64 meta = meta_read(call->pfn);

	scratch->mapping = (struct dmg_mapping){
		.space = vma_mm(call->target),
		.address = call->address,
		.pfn = call->pfn,
	};
	describe_cpu_mapping(&scratch->mapping, call->target);
	if (!page_refcount(page_head(page_of(call->pfn))))
		return DMG_PAGE_LIVE;
	return meta & META_HELD ? DMG_PAGE_QUARANTINED :
				  check_tags(call->pfn, meta, &scratch->mapping);
}

INLINE bool page_may_be_stale(u64 pfn)
{
	u64 meta = meta_read(pfn);

	return meta & META_HELD || (meta & META_OWNERSHIP && owner_state_of(meta) != OWNER_DRIVER);
}

INLINE void core_insert(struct scratch *scratch)
{
	scratch->mapping.stack = scratch->stack;
	add_map_violation(scratch, scratch->result, true);
	scratch->violation.ordinary = true;
}

INLINE u64 page_start(u64 address)
{
	return address & ~(PAGE_SIZE - 1);
}

/* Entry of a map call. */
INLINE void core_map_begin(struct scratch *scratch)
{
	const struct map_call *call = &scratch->map_call;

	if (!begin_pending_map(call->function, call->target, call->address, call->pfn, call->pages))
		return;

	struct pending_map *pending =
		own_pending_map(map_space(call->function, call->target), call->address);

	if (pending)
		mark_more_pages(pending, MAX_LOOPS);
}

INLINE void map_entered(const struct hit *hit, u32 function, u64 target, u64 address, u64 pfn,
			u64 pages)
{
	SCOPED_SCRATCH(scratch);

	if (!scratch)
		return;
	scratch->map_call = (struct map_call){
		.function = function,
		.target = target,
		.address = page_start(address),
		.pfn = pfn,
		.pages = pages,
	};
	call_core(hit, scratch, OPERATION_MAP_BEGIN);
}

/*
 * For functions that map one page per call from a few call sites, where the unwinder would dominate
 * the cost. See state/stack_walk.h.
 */
INLINE void save_stack_fast(const struct hit *hit, struct scratch *scratch)
{
	u64 slot = first_return_slot(hit->ctx);

	scratch->stack = recognize_stack(slot);
	if (scratch->stack) {
		count(DMG_COUNT_STACKS_RECOGNIZED, 1);
		return;
	}
	scratch->stack = save_stack(hit->ctx, false);
	if (!(bpf_get_prandom_u32() % LEARN_ONE_IN))
		scratch->map_call.sample = slot;
}

INLINE void map_returned(const struct hit *hit, u32 function, u64 target, u64 address,
			 bool may_have_mapped)
{
	u64 space = map_space(function, target);
	struct pending_map *pending = own_pending_map(space, page_start(address));

	if (!pending || pending->function != function)
		return;

	SCOPED_SCRATCH(scratch);

	if (!scratch)
		return;
	scratch->map_call.function = function;
	scratch->map_call.space = space;
	scratch->map_call.address = page_start(address);
	scratch->map_call.failed = !may_have_mapped;
	scratch->map_call.sample = 0;
	if (!hit->probed && stacks_are_walked() &&
	    (function == DMG_MAP_IOMMU || function == DMG_MAP_INSERT))
		save_stack_fast(hit, scratch);
	else
		scratch->stack = save_stack(hit->ctx, false);
	call_core(hit, scratch, OPERATION_MAP_COMMIT);
}

#endif
