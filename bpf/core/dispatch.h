/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The core's entry point: runs the operation that a hook has asked for through call.h.
 *
 * The core follows each page through the states below. A page may be free, allocated, or allocated
 * and mapped, but never free and mapped. The last two columns give what a map call and a free do in
 * each state. map-after-free and free-before-unmap are the two violations.
 *
 * State      Recognized by                       Map call        Free
 * ---------  ----------------------------------  --------------  -----------------
 * free       no refcount, and no live tail       map-after-free  nothing
 * allocated  a refcount, or a live tail (1)      to pending (2)  to free or pooled
 * pending    META_PENDING: a map call is active  counted too     (3)
 * mapped     META_MAPPINGS, or a mapcount        counted too     free-before-unmap
 * pooled     OWNER_POOLED: in a profile's pool   map-after-free  to free
 * held       META_HELD: in the quarantine        map-after-free  refused again
 * foreign    TAG_FOREIGN, or no page metadata    not tracked     not tracked
 *
 * A pending page becomes mapped when the call returns having installed its PTE, and allocated again
 * when its last mapping is dropped. In block mode the gate refuses the call that would be a
 * violation. A page whose free it refuses is held until its last mapping has gone, or for good if
 * that is an ordinary mapping.
 *
 * (1) The tail of a non-compound block has no refcount of its own; see check/page_state.h.
 * (2) But map-after-free if the page has been reused: it is a page table, or anonymous memory
 *     that nobody pinned (CPU maps only), or its owner tags show a stale reference.
 * (3) The free marks the map call, which reports map-after-free if it installs its PTE. Block
 *     mode holds the page.
 */
#ifndef DMG_CORE_DISPATCH_H
#define DMG_CORE_DISPATCH_H

#include "core/free.h"
#include "core/review.h"
#include "core/map_call.h"

INLINE void run_operation(struct scratch *scratch, enum operation operation)
{
	switch (operation) {
	case OPERATION_MAP_BEGIN:
		core_map_begin(scratch);
		break;
	case OPERATION_MAP_COMMIT:
		core_map_commit(scratch);
		if (stacks_are_walked() && scratch->map_call.sample)
			learn_stack(scratch->stack, scratch->map_call.sample);
		break;
	case OPERATION_INSERT:
		core_insert(scratch);
		break;
	case OPERATION_TRACK:
		if (scratch->origin.stack)
			note_new_mapping(scratch->origin.space);
		core_track(scratch);
		break;
	case OPERATION_UNMAP:
		core_unmap(scratch);
		poll_misses();
		break;
	case OPERATION_END_SPACE:
		core_unmap(scratch);
		space_destroy(scratch->origin.space);
		break;
	case OPERATION_FREE:
		core_free(scratch);
		break;
	case OPERATION_REVIEW:
		core_review(scratch);
		break;
	case OPERATION_LOOK_FOR_MISSES:
		poll_misses();
		break;
	case OPERATION_NONE:
		break;
	}
}

/*
 * Work for forks, exits and CPU unmaps. It can take long, and if it is lost the daemon can repair
 * the mappings later.
 */
INLINE bool is_bulk_operation(const struct scratch *scratch)
{
	if (drops_mappings(scratch->operation))
		return scratch->origin.domain == DMG_DOMAIN_CPU;
	if (scratch->operation == OPERATION_TRACK)
		return !scratch->origin.stack;
	return scratch->operation == OPERATION_LOOK_FOR_MISSES;
}

/*
 * Every copy of the core that is not already running on this CPU gets the call. The first to take
 * it clears the operation, which tells the others and the hook.
 */
INLINE int dispatch(u64 index, bool takes_bulk)
{
	struct scratch *scratch = index < SCRATCH_PER_CPU ? scratch_at(index) : NULL;

	if (!scratch || !scratch->operation || (!takes_bulk && is_bulk_operation(scratch)))
		return 0;

	enum operation operation = scratch->operation;

	scratch->operation = OPERATION_NONE;
	run_operation(scratch, operation);
	report(&scratch->violation);
	scratch->violation.pages = 0;
	return 0;
}

/*
 * The kernel skips a program that is already running on the CPU. So there are three copies: for a
 * task, a softirq and a hardirq, or for tasks that were preempted inside the core.
 */
CORE_PROGRAM
int core_first(u64 *ctx)
{
	return dispatch(called_scratch_index(ctx), true);
}

CORE_PROGRAM
int core_second(u64 *ctx)
{
	return dispatch(called_scratch_index(ctx), true);
}

/* Reserved for maps and frees, so that one user's preempted forks cannot occupy every copy. */
CORE_PROGRAM
int core_third(u64 *ctx)
{
	return dispatch(called_scratch_index(ctx), false);
}

/* The tail-call target of the hooks that run on kprobes. */
SEC("kprobe")
int core_for_probes(void *ctx)
{
	u64 *index = probed_scratch_index();

	return index ? dispatch(*index, true) : 0;
}

#endif
