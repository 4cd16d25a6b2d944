/* SPDX-License-Identifier: GPL-2.0 */
/* The program that holds the state machine. Hooks reach it through call.h. */
#ifndef DMG_CORE_DISPATCH_H
#define DMG_CORE_DISPATCH_H

#include "core/free.h"
#include "core/review.h"
#include "core/map_call.h"

#define FLAGS_ARGUMENT 2 /* of bpf_strtoul */

INLINE void carry_out(struct work *work, enum operation operation)
{
	switch (operation) {
	case OPERATION_CLAIM:
		core_claim(work);
		break;
	case OPERATION_SETTLE:
		core_settle(work);
		if (stacks_are_walked() && work->map_call.lesson)
			learn_stack(work->stack, work->map_call.lesson);
		break;
	case OPERATION_INSERT:
		core_insert(work);
		break;
	case OPERATION_TRACK:
		if (work->origin.stack)
			note_new_mapping(work->origin.space);
		core_track(work);
		break;
	case OPERATION_UNMAP:
		core_unmap(work);
		look_for_misses_now_and_then();
		break;
	case OPERATION_END_SPACE:
		core_unmap(work);
		space_destroy(work->origin.space);
		break;
	case OPERATION_FREE:
		core_free(work);
		break;
	case OPERATION_REVIEW:
		core_review(work);
		break;
	case OPERATION_LOOK_FOR_MISSES:
		look_for_misses_now_and_then();
		break;
	case OPERATION_NONE:
		break;
	}
}

/* What forks, exits and unmaps of CPU tables ask for. The daemon can mend the records later. */
INLINE bool is_sweep(const struct work *work)
{
	if (drops_records(work->operation))
		return work->origin.domain == DMG_DOMAIN_CPU;
	if (work->operation == OPERATION_TRACK)
		return !work->origin.stack;
	return work->operation == OPERATION_LOOK_FOR_MISSES;
}

/* The first copy that is not already running on this CPU takes the call. */
INLINE int take_call(u64 index, bool takes_sweeps)
{
	struct work *work = index < WORK_PER_CPU ? work_at(index) : NULL;

	if (!work || !work->operation || (!takes_sweeps && is_sweep(work)))
		return 0;

	enum operation operation = work->operation;

	work->operation = OPERATION_NONE;
	carry_out(work, operation);
	report(&work->finding);
	work->finding.pages = 0;
	return 0;
}

/* One copy each for a task, a soft interrupt and a hard one, or for tasks that were preempted. */
SEC("fentry/bpf_strtoul")
int core_first(u64 *ctx)
{
	return take_call(ctx[FLAGS_ARGUMENT] - settings.call_secret, true);
}

SEC("fentry/bpf_strtoul")
int core_second(u64 *ctx)
{
	return take_call(ctx[FLAGS_ARGUMENT] - settings.call_secret, true);
}

/* Is kept for maps and frees, however many forks one user has had preempted in the others. */
SEC("fentry/bpf_strtoul")
int core_third(u64 *ctx)
{
	return take_call(ctx[FLAGS_ARGUMENT] - settings.call_secret, false);
}

SEC("kprobe")
int core_for_probes(void *ctx)
{
	u64 *index = probed_work_index();

	return index ? take_call(*index, true) : 0;
}

#endif
