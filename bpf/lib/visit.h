/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A visit is one stretch of work in the kernel: a system call, a run of an interrupt or a softirq,
 * or what a kernel thread does without a long sleep. No hook sees it end, so that is read off its
 * task. Time counts for little, since a busy machine can stall anything.
 */
#ifndef DMG_LIB_VISIT_H
#define DMG_LIB_VISIT_H

#include "lib/context.h"

#define VISIT_SLEEP_NS (NS_PER_SECOND / 20) /* for a task that has slept meanwhile */
#define VISIT_MAX_NS   NS_PER_SECOND

struct visit {
	u64 task;
	u64 regs; /* where the task has its user registers */
	u64 hash;
	u64 seen_at;
	u32 sleeps;
	u32 level; /* from interrupt_level() */
};

/* Changes when the task returns to user space or ends, and after an interrupt when it is switched.
 */
GLOBAL_FUNC u64 visit_hash(u64 address, u64 regs, u32 level)
{
	struct task_struct *task = (struct task_struct *)address;
	u64 hash = mix(BPF_CORE_READ(task, start_time), BPF_CORE_READ(task, utime));

	if (bpf_core_field_exists(task->ioac.syscw))
		hash = mix(hash, BPF_CORE_READ(task, ioac.syscw));
	if (level)
		hash = mix(hash, BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw));
	return regs ? mix(hash, user_entry_hash((struct pt_regs *)regs)) : hash;
}

/* With PREEMPT_RT the count includes each wait for a spinlock, so it tells nothing. */
INLINE u32 sleeps_of(u64 task)
{
	if (bpf_core_field_exists(struct task_struct, softirq_disable_cnt))
		return 0;
	return BPF_CORE_READ((struct task_struct *)task, nvcsw);
}

INLINE void visit_goes_on(struct visit *visit)
{
	visit->sleeps = sleeps_of(visit->task);
	WRITE_ONCE(visit->seen_at, bpf_ktime_get_ns());
}

INLINE void take_visit(struct visit *visit)
{
	visit->task = (u64)current_task();
	visit->level = interrupt_level();
	visit->regs = settings.kernel_has_btf ?
			      address_of((void *)bpf_task_pt_regs(bpf_get_current_task_btf())) :
			      0;
	visit->hash = visit_hash(visit->task, visit->regs, visit->level);
	visit_goes_on(visit);
}

INLINE bool task_has_moved_on(const struct visit *visit)
{
	u64 seen_at = READ_ONCE(visit->seen_at);
	u32 sleeps = sleeps_of(visit->task);

	return bpf_ktime_get_ns() - seen_at >=
		       (sleeps == visit->sleeps ? VISIT_MAX_NS : VISIT_SLEEP_NS) ||
	       visit_hash(visit->task, visit->regs, visit->level) != visit->hash;
}

/* Whether the running code is part of the visit. */
INLINE bool visit_is_current(const struct visit *visit)
{
	return visit->task == (u64)current_task() && visit->level == interrupt_level() &&
	       !task_has_moved_on(visit);
}

/* For any caller. The visit was on this CPU. */
INLINE bool visit_has_ended(const struct visit *visit, u32 cpu)
{
	if (task_has_moved_on(visit))
		return true;
	if (!visit->level)
		return false;

	u32 count = settings.layout.preempt_count ?
			    read_kernel_s32(settings.layout.preempt_count + cpu_offset(cpu)) :
			    task_preempt_count((struct task_struct *)visit->task);

	return !(count & visit->level);
}

#endif
