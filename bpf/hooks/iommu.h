/* SPDX-License-Identifier: GPL-2.0 */
/* Hooks on the IOMMU core, which the DMA API, vfio and drivers all pass through. */
#ifndef DMG_HOOKS_IOMMU_H
#define DMG_HOOKS_IOMMU_H

#include "hooks/hook.h"
#include "core/map_call.h"

/* (domain, iova, physical address, size, ...) */
HOOK_BODY(iommu_map_entry)
{
	map_entered(hit, DMG_MAP_IOMMU, argument(hit, 0), argument(hit, 1),
		    argument(hit, 2) >> PAGE_SHIFT, pages_in(argument(hit, 3)));
}

/* A call that fails has undone its own work. */
HOOK_BODY(iommu_map_exit)
{
	map_returned(hit, DMG_MAP_IOMMU, argument(hit, 0), argument(hit, 1),
		     !(int)return_value(hit));
}

/* (domain, iova, size, ...): the return value is the size unmapped, which may be less or more. */
HOOK_BODY(iommu_unmapped)
{
	u64 start = page_start(argument(hit, 1));
	u64 bytes = pages_in(return_value(hit)) << PAGE_SHIFT;

	if (!bytes)
		return;
	/* With IOMMU pages smaller than the CPU's, several PTEs share one mapping. */
	if ((argument(hit, 1) | return_value(hit)) & (PAGE_SIZE - 1))
		count_loss(DMG_COUNT_UNDECIDED);

	SCOPED_SCRATCH(scratch);

	if (!scratch) {
		doubt_device_mappings();
		return;
	}
	if (!call_unmap(hit, scratch, DMG_DOMAIN_IOMMU, argument(hit, 0), start, start + bytes) &&
	    !READ_ONCE(state.doubled)) {
		count(DMG_COUNT_UNMATCHED_UNMAPS, 1);
		wake_daemon(DMG_WAKEUP_UNMATCHED);
	}
}

/*
 * Attaching a program to a function, or detaching one, makes the calls in progress skip their
 * fexit. So while one instance replaces another, this kprobe drops the mappings at the entry of the
 * unmap.
 */
SEC("kprobe")
int guard_unmap(struct pt_regs *regs)
{
	u64 arguments[PROBE_ARGUMENTS];

	probed_arguments(regs, arguments);

	u64 start = page_start(arguments[1]);

	SCOPED_SCRATCH(scratch);

	if (scratch)
		call_unmap(NOT_A_HOOK, scratch, DMG_DOMAIN_IOMMU, arguments[0], start,
			   start + (pages_in(arguments[2]) << PAGE_SHIFT));
	else
		doubt_device_mappings();
	return 0;
}

/* (device, list, segments, ...) */
HOOK_BODY(list_map_entry)
{
	if (!device_needs_padding((struct device *)argument(hit, 0)))
		return;

	struct segments segments = { argument(hit, 1), (u32)argument(hit, 2) };
	u64 context = running_context();

	bpf_map_update_elem(&padded_lists, &context, &segments, BPF_ANY);
}

HOOK_BODY(list_map_exit)
{
	if (!device_needs_padding((struct device *)argument(hit, 0)))
		return;

	u64 context = running_context();

	bpf_map_delete_elem(&padded_lists, &context);
}

/* (domain), at entry, since its memory may serve a new domain by the time the call returns. */
HOOK_BODY(domain_freed)
{
	SCOPED_SCRATCH(scratch);

	if (scratch)
		call_end_space(hit, scratch, DMG_DOMAIN_IOMMU, argument(hit, 0));
	else
		doubt_device_mappings();
}

#endif
