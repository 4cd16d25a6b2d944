/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds tasks by pid and vmas by address, in the kernel's own trees and without their locks.
 *
 * BPF iterators could do this too, but they see only one PID namespace, need kernel BTF, and wait
 * for mmap_lock, which any process can hold for ever. The price is that a result may be out of
 * date.
 */
#ifndef DMG_AUDIT_LOOKUP_H
#define DMG_AUDIT_LOOKUP_H

#include "audit.h"
#include "audit/types.h"
#include "lib/kernel.h"
#include "lib/task.h"

#define TASK_IDS	(1ULL << DMG_PID_BITS)
#define MAX_TREE_LEVELS 12
#define MAX_PIVOTS	15
#define MAPLE_NODE_BITS 255ULL
#define POINTER_TAG	(0xffULL << 56)

/* The compiler would split a static structure, and the kernel then rejects its BTF. */
#define KEPT_WHOLE __attribute__((used))

struct dmg_audit audit;

/* Caches the range around the last pfn looked up. It is either all RAM or has none. */
static struct {
	u64 start;
	u64 end;
	u64 is_ram;
} stretch KEPT_WHOLE;

static long narrow_stretch(u32 range, u64 *pfn)
{
	u64 start = audit.ram[index_below(range, DMG_AUDIT_RAM_RANGES)].start;
	u64 end = audit.ram[index_below(range, DMG_AUDIT_RAM_RANGES)].end;

	if (*pfn >= end) {
		stretch.start = end;
		return LOOP_ON;
	}
	stretch.is_ram = *pfn >= start;
	stretch.start = *pfn >= start ? start : stretch.start;
	stretch.end = *pfn >= start ? end : start;
	return LOOP_STOP;
}

GLOBAL_FUNC int pfn_is_ram(u64 pfn)
{
	if (pfn < stretch.start || pfn >= stretch.end) {
		stretch.start = 0;
		stretch.end = ~0ULL;
		stretch.is_ram = false;
		bpf_loop(audit.ram_ranges, narrow_stretch, &pfn, 0);
	}
	return stretch.is_ram != 0;
}

INLINE u64 pfn_at(u64 pointer)
{
	return ((pointer | POINTER_TAG) - settings.layout.direct_map) >> PAGE_SHIFT;
}

/* A pointer read from a node that has just been freed must not lead us to read MMIO. */
INLINE bool points_into_ram(u64 pointer)
{
	return pointer && pfn_is_ram(pfn_at(pointer));
}

/* A 32-bit process can map beyond its own limit, but not beyond the caller's. */
INLINE u64 user_end(void)
{
	return BPF_CORE_READ(current_task(), mm, task_size);
}

INLINE bool is_xarray_node(u64 entry)
{
	return (entry & 3) == 2 && entry > 4096;
}

/* Looks up a pid of the initial namespace. Returns the task or 0, and the next pid to try. */
GLOBAL_FUNC u64 task_with_id(u64 id, u64 *next)
{
	struct pid_namespace___audit *host =
		(void *)BPF_CORE_READ(current_task(), thread_pid, numbers[0].ns);
	u64 slots = bpf_core_field_size(struct xa_node___audit, slots) / sizeof(u64);
	u64 entry = (u64)BPF_CORE_READ(host, idr.idr_rt.xa_head);
	u64 shift = 0;

	if (!next)
		return 0;
	*next = TASK_IDS;
	for (int level = 0; level < MAX_TREE_LEVELS && is_xarray_node(entry); level++) {
		struct xa_node___audit *node = (void *)(entry - 2);

		shift = BPF_CORE_READ(node, shift) & 63;
		if (!level && id >> shift >= slots)
			return 0;
		entry = read_kernel_u64((u64)node +
					bpf_core_field_offset(struct xa_node___audit, slots) +
					(id >> shift & (slots - 1)) * sizeof(u64));
	}
	*next = (id | ((1ULL << shift) - 1)) + 1;
	if (!entry || entry & 3)
		return 0;

	u64 link = (u64)BPF_CORE_READ((struct pid___audit *)entry, tasks[0].first);

	return link ? link - bpf_core_field_offset(struct task_struct___audit, pid_links) : 0;
}

INLINE u64 maple_type_of(u64 link)
{
	return link >> 3 & 15;
}

/* A pivot is the last address of its slot. The last slot in use may have none. */
GLOBAL_FUNC u64 maple_child(u64 link, u64 address)
{
	u64 node = link & ~MAPLE_NODE_BITS;
	u64 first_pivot = bpf_core_field_offset(struct maple_range_64___audit, pivot);
	u64 first_slot = bpf_core_field_offset(struct maple_range_64___audit, slot);
	u64 pivots[MAX_PIVOTS];
	u64 slot;

	if (maple_type_of(link) ==
	    bpf_core_enum_value(enum maple_type___audit, maple_arange_64___audit))
		first_slot = bpf_core_field_offset(struct maple_arange_64___audit, slot);
	if (!points_into_ram(node) ||
	    bpf_probe_read_kernel(pivots, sizeof(pivots), (void *)(node + first_pivot)))
		return 0;
	for (slot = 0; slot < MAX_PIVOTS; slot++)
		if (first_pivot + slot * sizeof(u64) == first_slot || pivots[slot] >= address ||
		    (slot && !pivots[slot]))
			break;
	return read_kernel_u64(node + first_slot + slot * sizeof(u64));
}

/* The vma that contains the address, or 0. */
GLOBAL_FUNC u64 vma_at(u64 mm, u64 address)
{
	u64 link = (u64)BPF_CORE_READ((struct mm_struct___audit *)mm, mm_mt.ma_root);
	bool was_leaf = false;

	for (int level = 0; level < MAX_TREE_LEVELS && link && !was_leaf; level++) {
		was_leaf = maple_type_of(link) ==
			   bpf_core_enum_value(enum maple_type___audit, maple_leaf_64___audit);
		link = maple_child(link, address);
	}

	struct vm_area_struct *vma = (void *)link;

	if (!points_into_ram(link) || (u64)BPF_CORE_READ(vma, vm_mm) != mm ||
	    address < BPF_CORE_READ(vma, vm_start) || address >= BPF_CORE_READ(vma, vm_end))
		return 0;
	return link;
}

#endif
