/* SPDX-License-Identifier: GPL-2.0 */
/* The program that holds the state machine. Hooks reach it through call.h. */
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

/* What forks, exits and unmaps of CPU tables ask for. The daemon can mend the records later. */
INLINE bool is_bulk_operation(const struct scratch *scratch)
{
	if (drops_mappings(scratch->operation))
		return scratch->origin.domain == DMG_DOMAIN_CPU;
	if (scratch->operation == OPERATION_TRACK)
		return !scratch->origin.stack;
	return scratch->operation == OPERATION_LOOK_FOR_MISSES;
}

/* The first copy that is not already running on this CPU takes the call. */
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

/* One copy each for a task, a soft interrupt and a hard one, or for tasks that were preempted. */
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

/* Is kept for maps and frees, however many forks one user has had preempted in the others. */
CORE_PROGRAM
int core_third(u64 *ctx)
{
	return dispatch(called_scratch_index(ctx), false);
}

SEC("kprobe")
int core_for_probes(void *ctx)
{
	u64 *index = probed_scratch_index();

	return index ? dispatch(*index, true) : 0;
}

#endif
