/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Tracks the GPU page tables that a profile describes. They cannot be read, so the mappings come
 * from the arguments of the driver's functions alone.
 *
 * Invariant: a map call adds its mappings at entry, then checks its pages, so that it and a racing
 * free cannot miss each other. At return it drops the mappings of the pages that it did not map.
 * Another page's mapping at the same address stays until then, since its PTE may stay too.
 */
#ifndef DMG_PROFILE_GPU_H
#define DMG_PROFILE_GPU_H

#include "core/free.h"
#include "respond/report.h"
#include "profile/driver_call.h"

INLINE u64 address_of_page(const struct call *call, u64 index)
{
	return call->origin.address + (index << PAGE_SHIFT);
}

/* If a free found the mapping first, it has reported it, and in block mode holds the page. */
GLOBAL_FUNC int check_gpu_page(struct scratch *scratch, struct call *call, u64 address, u64 pfn)
{
	if (!scratch || !call)
		return 0;

	u32 result = check_map(pfn, meta_read(pfn), &call->origin);

	if (!result ||
	    (mapping_get(call->origin.space, address, &scratch->mapping) &&
	     scratch->mapping.pfn == pfn && !mapping_flag(&scratch->mapping, 0, MAPPING_REPORTED)))
		return 0;
	if (!call->offenders++ || (result_refuses(result) && !result_refuses(call->result))) {
		call->offender = (address - call->origin.address) >> PAGE_SHIFT;
		call->offender_pfn = pfn;
		call->result = result;
	}
	return 0;
}

/* The gate refuses a process a mapping that could not be tracked. Any other goes ahead unseen. */
GLOBAL_FUNC int note_no_room(struct call *call)
{
	if (!call)
		return 0;
	count_full(DMG_TABLE_DEVICE_MAPPINGS);
	if (call->can_refuse && call->origin.process && call->pass == PASS_TRACK)
		call->lacks_room = true;
	else
		note_incomplete_gpu_table(call->origin.space);
	return 0;
}

/* Adds and checks the mappings of the pages collected in scratch->run. */
INLINE void flush_gpu_run(struct scratch *scratch, struct call *call)
{
	u32 chosen = barrier_val(call->chosen);

	if (!chosen)
		return;
	call->chosen = 0;
	scratch->origin = call->origin;
	if (mappings_put(scratch, &scratch->run, chosen, FILL_NEW) & ALL_SLOTS)
		note_no_room(call);
	for (u32 i = 0; i < DMG_CHUNK_PAGES && chosen >> i; i++)
		if (chosen >> i & 1)
			check_gpu_page(scratch, call, scratch->run.address + ((u64)i << PAGE_SHIFT),
				       scratch->run.pfns[i]);
}

INLINE bool was_mapped_before(const struct call *call, u64 index)
{
	return call->repeats && index >= call->first_repeat && index <= call->last_repeat;
}

/* If not, PASS_UNDO leaves mappings behind for PTEs that were never installed. */
INLINE bool repeats_are_adjacent(const struct call *call)
{
	return !call->repeats || call->last_repeat - call->first_repeat < call->repeats;
}

/* Most of a large buffer lies in chunks that do not exist yet, so one look serves each of them. */
INLINE bool may_have_mapping(struct call *call, u64 address)
{
	u64 space = call->origin.space;

	if (call->pass != PASS_TRACK || call->source.count == 1)
		return true;
	if (call->source.done == 1 || !slot_index(address))
		call->chunk_existed = reserve_in_use() || chunk_find(MAIN_TABLE, space, address);
	return call->chunk_existed;
}

INLINE int map_gpu_page(struct scratch *scratch, struct call *call, u64 pfn)
{
	u64 index = call->source.done - 1;
	u64 address = address_of_page(call, index);
	bool found = may_have_mapping(call, address) &&
		     mapping_get(call->origin.space, address, &scratch->mapping);
	bool is_ours = found && scratch->mapping.pfn == pfn;

	if (call->pass == PASS_UNDO) {
		if (is_ours && index >= call->kept && !was_mapped_before(call, index))
			mapping_retract(&scratch->mapping);
		return 0;
	}
	if (call->pass == PASS_DISPLACE && (is_ours || index >= call->kept))
		return 0;
	if (call->pass == PASS_TRACK && is_ours) {
		if (!call->repeats++)
			call->first_repeat = index;
		call->last_repeat = index;
	}
	if (call->pass == PASS_TRACK && found && !is_ours) {
		call->displaces = true;
		/* Check it now, since the gate cannot refuse at the return. */
		return call->can_refuse ? check_gpu_page(scratch, call, address, pfn) : 0;
	}
	if (meta_is_foreign(meta_read(pfn)))
		return found && mapping_retract(&scratch->mapping);
	if (chunk_start(address) != scratch->run.address)
		flush_gpu_run(scratch, call);
	scratch->run.address = chunk_start(address);
	scratch->run.pfns[slot_index(address)] = pfn;
	call->chosen |= 1U << slot_index(address);
	return 0;
}

GLOBAL_FUNC int visit_gpu_page(struct scratch *scratch, struct call *call)
{
	if (!scratch || !call || pass_is_over(call))
		return LOOP_STOP;
	map_gpu_page(scratch, call, next_pfn_of(call));
	return LOOP_ON;
}

/*
 * Past its table's allowance, a map gets the stack of the last one if the same task made that
 * through the same function, file and command. Returns whether it has a stack now.
 */
GLOBAL_FUNC int recall_stack(struct call *call)
{
	u64 file = (u64)syscall_chardev();

	if (!call || !file || every_map_needs_its_stack())
		return false;

	struct space *space = space_find(space_of_call(call));
	u64 path = mix(mix(mix(call->machine.rule, file), (u64)current_task()), syscall_command());

	call->path = path << STACK_ID_BITS;
	if (!space || allowance_has_stack(&space->stacks_paid_until, JIFFIES_PER_STACK))
		return false;

	u64 last = READ_ONCE(space->last_stack);

	if ((last & ~(u64)STACK_ID_MASK) != call->path || !(last & STACK_ID_MASK))
		return false;
	call->stack = last & STACK_ID_MASK;
	call->path = 0;
	count(DMG_COUNT_STACKS_RECOGNIZED, 1);
	return true;
}

/* In one word, so that no other thread's stack is taken for this path's. */
INLINE void keep_stack(const struct call *call)
{
	struct space *space = call->path ? space_find(call->origin.space) : NULL;

	if (!space)
		return;
	WRITE_ONCE(space->last_stack, call->path | call->stack);
	pay_for_stack(&space->stacks_paid_until, JIFFIES_PER_STACK);
}

INLINE void prepare_gpu_map(struct call *call)
{
	call->origin.space = space_of_call(call);
	call->origin.address = page_start(variable(call, DMG_VAR_ADDRESS));
	call->origin.stack = call->stack;
	call->origin.domain = DMG_DOMAIN_GPU;
	call->origin.uid = (u32)bpf_get_current_uid_gid();
	call->origin.file = (u64)syscall_chardev();
	call->origin.device = file_device((struct file *)call->origin.file);
	call->origin.process = call->origin.file ? process_cookie(current_task()) : 0;
	if (call->origin.process)
		save_current_process(call->origin.process);
	keep_stack(call);
	note_new_mapping(call->origin.space);
	call->pass = PASS_TRACK;
}

INLINE void load_offender(struct scratch *scratch, const struct call *call)
{
	scratch->mapping = call->origin;
	scratch->mapping.address = address_of_page(call, call->offender);
	scratch->mapping.pfn = call->offender_pfn;
}

GLOBAL_FUNC int report_gpu_map(struct scratch *scratch, struct call *call)
{
	if (!scratch || !call || !call->offenders)
		return 0;
	load_offender(scratch, call);
	if (call->refused)
		accuse_refused_map(scratch, call->result);
	else
		accuse_map(scratch, call->result, false);
	if (scratch->violation.pages)
		scratch->violation.pages = call->offenders;
	report(scratch);
	return 0;
}

/* Returns how many mappings were dropped. */
INLINE u64 forget_gpu_range(struct scratch *scratch, u64 space, u64 start, u64 end)
{
	aim_unmap(scratch, DMG_DOMAIN_GPU, space, start, end);
	core_unmap(scratch);
	return scratch->cursor.dropped;
}

INLINE u64 end_gpu_space(struct scratch *scratch, u64 space)
{
	u64 dropped = scratch ? forget_gpu_range(scratch, space, 0, ~0ULL) : 0;

	space_destroy(space);
	return dropped;
}

static long unmark_held_pages(void *map, u64 *key, struct chunk *chunk, u64 *profile)
{
	for (u32 i = 0; profile_of_space(chunk->space) == *profile && i < DMG_CHUNK_PAGES; i++) {
		u64 entry = READ_ONCE(chunk->slots[i].entry);

		if (entry)
			meta_change(slot_pfn(entry), META_HELD, 0);
	}
	return LOOP_ON;
}

/*
 * Call before a profile's mappings are dropped although their PTEs may remain. It clears META_HELD
 * on their pages, and the gate never releases a held page that lacks that mark.
 */
INLINE void keep_held_pages(u64 profile)
{
	for_each_element(&chunks, unmark_held_pages, &profile);
	for_each_element(&reserve_chunks, unmark_held_pages, &profile);
}

GLOBAL_FUNC int move_gpu_mapping(struct scratch *scratch, u32 index, u32 profile, u64 to)
{
	u64 i = index_below(index, TRAIL_LENGTH);

	if (!scratch ||
	    !mapping_get(scratch->trail.spaces[i], scratch->trail.addresses[i], &scratch->origin) ||
	    scratch->origin.domain != DMG_DOMAIN_GPU ||
	    profile_of_space(scratch->origin.space) != profile)
		return 0;
	if (meta_is_foreign(meta_read(to)))
		return mapping_retract(&scratch->origin);
	scratch->origin.pfn = to;
	if (mapping_put(scratch, FILL_NEW) & ALL_SLOTS)
		note_incomplete_gpu_table(scratch->origin.space);
	return 0;
}

/* The move event: this profile's PTEs for the pfn `from` now point to `to`. */
GLOBAL_FUNC int move_gpu_page(struct scratch *scratch, u32 profile, u64 from, u64 to)
{
	u64 meta = meta_read(from);

	if (!scratch || !(meta & META_COUNT))
		return 0;
	scratch->free_ctx = (struct free_context){
		.first_pfn = from, .pfn = from, .pages = 1, .only_collects = true
	};
	scratch->last_trail = scratch->trail;
	find_mappings(scratch);
	if (!is_explained(scratch, meta))
		scan_for_block(scratch);
	for (u32 i = 0; i < TRAIL_LENGTH && i < scratch->trail.length; i++)
		move_gpu_mapping(scratch, i, profile, to);
	return 0;
}

#endif
