/* SPDX-License-Identifier: GPL-2.0 */
/* Hooks on the functions that make, copy, move and remove raw entries in CPU tables. */
#ifndef DMG_HOOKS_CPU_H
#define DMG_HOOKS_CPU_H

#include "hook.h"
#include "requests.h"

#define PMD_BYTES (PAGE_SIZE << TABLE_BITS)
#define PUD_BYTES (PMD_BYTES << TABLE_BITS)

/* (area, address, pfn, size, ...) */
INLINE void remap_entered(u64 *ctx, u32 function)
{
	map_entered(function, argument(ctx, 0), argument(ctx, 1), argument(ctx, 2),
		    pages_in(argument(ctx, 3)));
}

TWIN_HOOK("fentry", remap_entry, DMG_HOOK_REMAP_ENTRY)
{
	remap_entered(ctx, DMG_MAP_REMAP);
}

TWIN_HOOK("fexit", remap_exit, DMG_HOOK_REMAP_EXIT)
{
	map_returned(ctx, DMG_MAP_REMAP, argument(ctx, 0), argument(ctx, 1), true);
}

HOOK("fentry", remap_inner_entry)
{
	remap_entered(ctx, DMG_MAP_REMAP_INNER);
}

HOOK("fexit", remap_inner_exit)
{
	map_returned(ctx, DMG_MAP_REMAP_INNER, argument(ctx, 0), argument(ctx, 1), true);
}

/* (area, address, pfn, ...) */
TWIN_HOOK("fentry", insert_entry, DMG_HOOK_INSERT_ENTRY)
{
	map_entered(DMG_MAP_INSERT, argument(ctx, 0), argument(ctx, 1),
		    pfn_without_flags(argument(ctx, 2)), 1);
}

TWIN_HOOK("fexit", insert_exit, DMG_HOOK_INSERT_EXIT)
{
	map_returned(ctx, DMG_MAP_INSERT, argument(ctx, 0), argument(ctx, 1), true);
}

/* (fault, pfn, ...) */
INLINE void huge_insert_entered(u64 *ctx, u64 bytes)
{
	struct vm_fault *fault = (struct vm_fault *)argument(ctx, 0);

	map_entered(DMG_MAP_INSERT_HUGE, (u64)BPF_CORE_READ(fault, vma),
		    BPF_CORE_READ(fault, address) & ~(bytes - 1),
		    pfn_without_flags(argument(ctx, 1)), pages_in(bytes));
}

INLINE void huge_insert_returned(u64 *ctx, u64 bytes)
{
	struct vm_fault *fault = (struct vm_fault *)argument(ctx, 0);

	map_returned(ctx, DMG_MAP_INSERT_HUGE, (u64)BPF_CORE_READ(fault, vma),
		     BPF_CORE_READ(fault, address) & ~(bytes - 1), true);
}

HOOK("fentry", insert_pmd_entry)
{
	huge_insert_entered(ctx, PMD_BYTES);
}

HOOK("fexit", insert_pmd_exit)
{
	huge_insert_returned(ctx, PMD_BYTES);
}

HOOK("fentry", insert_pud_entry)
{
	huge_insert_entered(ctx, PUD_BYTES);
}

HOOK("fexit", insert_pud_exit)
{
	huge_insert_returned(ctx, PUD_BYTES);
}

INLINE void set_cpu_origin(struct work *work, u64 mm)
{
	work->origin = (struct dmg_mapping){
		.space = mm,
		.uid = (u32)bpf_get_current_uid_gid(),
		.domain = DMG_DOMAIN_CPU,
	};
}

/* (mm, address, size, ...): the driver writes the entries itself, so only the table can tell. */
HOOK("fexit", apply_range)
{
	u64 mm = argument(ctx, 0);
	u64 start = argument(ctx, 1);
	u64 end = start + argument(ctx, 2);

	if (end > BPF_CORE_READ((struct mm_struct *)mm, task_size))
		return;

	SCOPED_WORK(work);

	if (!work)
		return;
	call_unmap(work, mm, start, end, true);
	set_cpu_origin(work, mm);
	work->origin.stack = remember_stack(ctx, false);
	work->origin.device = device_being_called();
	cursor_set(work, start, end);
	call_core(work, OPERATION_TRACK);
}

/* Records the entries at [start, end) of the source that now stand, shifted, in the target. */
INLINE void track_copies(struct work *work, u64 source, u64 target, u64 start, u64 end, u64 shift)
{
	struct space *space = space_find(source);

	if (!space)
		return;
	start = max_u64(start, READ_ONCE(space->lowest));
	end = min_u64(end, READ_ONCE(space->highest));
	if (start >= end)
		return;
	set_cpu_origin(work, target);
	cursor_set(work, start + shift, end + shift);
	work->cursor.source_space = source;
	work->cursor.source_offset = -shift;
	work->cursor.huge_is_raw = source == target;
	call_core(work, OPERATION_TRACK);
}

/* (parent, child), once per fork and under the parent's lock. */
TWIN_HOOK("fexit", forked, DMG_HOOK_FORK)
{
	u64 parent = address_of((void *)ctx[0]);
	u64 child = address_of((void *)ctx[1]);

	if (anyone_denied())
		inherit_sentence(parent, child);
	if (!space_may_exist(parent))
		return;

	SCOPED_WORK(work);

	if (work)
		track_copies(work, parent, child, 0,
			     BPF_CORE_READ((struct mm_struct *)parent, task_size), 0);
}

/* (area, old address, new area, new address, length, ...) */
INLINE struct space *moving_space(u64 *ctx)
{
	u64 mm = area_mm(argument(ctx, 0));

	if (!space_may_exist(mm) || !area_may_be_raw((struct vm_area_struct *)argument(ctx, 0)))
		return NULL;
	return space_find(mm);
}

HOOK("fentry", move_entry)
{
	struct space *space = moving_space(ctx);

	if (!space)
		return;
	space->move_from = argument(ctx, 1);
	space->move_to = argument(ctx, 3);
	exchange(&space->move_length, argument(ctx, 4));
}

HOOK("fexit", move_exit)
{
	struct space *space = moving_space(ctx);

	if (!space)
		return;

	u64 mm = area_mm(argument(ctx, 0));
	u64 start = argument(ctx, 1);
	u64 end = start + argument(ctx, 4);
	SCOPED_WORK(work);

	if (work) {
		track_copies(work, mm, mm, start, end, argument(ctx, 3) - start);
		call_unmap(work, mm, start, end, true);
	}
	exchange(&space->move_length, 0);
}

INLINE void cpu_range_changed(u64 mm, u64 start, u64 end)
{
	SCOPED_WORK(work);

	if (work)
		call_unmap(work, mm, start, end, true);
}

/* (gather, tree, area, start, end, ...), once per munmap or exit. */
HOOK("fexit", unmapped)
{
	u64 mm = address_of(((struct mmu_gather *)ctx[0])->mm);

	if (space_may_exist(mm))
		cpu_range_changed(mm, ctx[3], ctx[4]);
}

/* (area, address, size, ...) */
INLINE void area_zapped(u64 *ctx)
{
	u64 mm = address_of(((struct vm_area_struct *)ctx[0])->vm_mm);

	if (space_may_exist(mm))
		cpu_range_changed(mm, ctx[1], ctx[1] + ctx[2]);
}

HOOK("fexit", zapped)
{
	area_zapped(ctx);
}

HOOK("fexit", zapped_areas)
{
	area_zapped(ctx);
}

/* (area, entry, address, ...): splitting a raw huge entry removes it. */
INLINE void huge_entry_split(u64 *ctx, u64 bytes)
{
	u64 mm = address_of(((struct vm_area_struct *)ctx[0])->vm_mm);
	u64 start = ctx[2] & ~(bytes - 1);

	if (space_may_exist(mm))
		cpu_range_changed(mm, start, start + bytes);
}

HOOK("fexit", split_pmd)
{
	huge_entry_split(ctx, PMD_BYTES);
}

HOOK("fexit", split_pud)
{
	huge_entry_split(ctx, PUD_BYTES);
}

/* (mm), after its entries are gone and before its memory is reused. */
TWIN_HOOK("fexit", mm_ended, DMG_HOOK_SPACE_END)
{
	u64 mm = address_of((void *)ctx[0]);

	if (anyone_denied())
		lift_sentence(mm);
	if (!space_may_exist(mm) && !miss_check_is_due())
		return;

	SCOPED_WORK(work);

	if (work) {
		count_drift(call_end_space(work, mm));
		call_core(work, OPERATION_LOOK_FOR_MISSES);
	}
}

#endif
