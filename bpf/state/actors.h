/* SPDX-License-Identifier: GPL-2.0 */
/* Describes processes for alerts. This is done in the hook, while they and their cgroups exist. */
#ifndef DMG_STATE_ACTORS_H
#define DMG_STATE_ACTORS_H

#include "lib/context.h"
#include "lib/kernel.h"
#include "state/iommu/kernel.h"

#define MAX_CGROUP_DEPTH 16
#define CGROUP_NAME_TEXT 256

struct known_process {
	struct dmg_actor actor;
	u64 leader;
};

/* The processes that made device mappings, by cookie. Such a mapping can outlive its process. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 128);
	__type(key, u64);
	__type(value, struct known_process);
} known_processes SEC(".maps");

static const struct known_process unknown_process;

INLINE u64 task_cgroup_id(struct task_struct *task)
{
	return BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id);
}

INLINE struct cgroup *cgroup_ancestor(struct cgroup *cgroup, u64 level)
{
	u64 ancestors = (u64)cgroup + bpf_core_field_offset(struct cgroup, ancestors);

	return (struct cgroup *)read_kernel_u64(ancestors + level * sizeof(u64));
}

/* Fails unless a name of the greatest length would fit. */
GLOBAL_FUNC int append_cgroup_name(struct dmg_actor *actor, u64 name)
{
	if (!actor)
		return false;

	u64 used = barrier_val(actor->cgroup_length);

	if (used > DMG_CGROUP_TEXT - CGROUP_NAME_TEXT)
		return false;

	long length =
		bpf_probe_read_kernel_str(actor->cgroup + used, CGROUP_NAME_TEXT, (void *)name);

	if (length > 0)
		actor->cgroup_length += length;
	return length > 0;
}

/*
 * The deepest level whose path fits. The outer names are kept, since they tell the pod and a
 * process can nest cgroups at will. The outermost is appended last, so it always has room.
 */
INLINE u32 deepest_level_that_fits(struct dmg_actor *actor, struct cgroup *cgroup)
{
	u32 own = BPF_CORE_READ(cgroup, level);
	u32 level;

	for (level = 2; level <= own && level <= MAX_CGROUP_DEPTH; level++)
		if (!append_cgroup_name(
			    actor, (u64)BPF_CORE_READ(cgroup_ancestor(cgroup, level), kn, name)) ||
		    actor->cgroup_length > DMG_CGROUP_TEXT - CGROUP_NAME_TEXT)
			break;
	actor->cgroup_length = 0;
	if (level > own)
		return own;
	actor->cgroup_cut = DMG_CUT_INNER;
	return level - 1;
}

GLOBAL_FUNC int describe_task(struct dmg_actor *actor, u64 address)
{
	struct task_struct *task = (struct task_struct *)address;

	if (!actor)
		return 0;
	actor->process = task ? process_cookie(task) : 0;
	actor->cgroup_length = 0;
	actor->cgroup_cut = DMG_CUT_NOTHING;
	actor->cgroup_id = 0;
	actor->name[0] = '\0';
	if (!task)
		return 0;
	actor->uid = task_uid(task);
	actor->cgroup_id = task_cgroup_id(task);
	BPF_CORE_READ_STR_INTO(&actor->name, task, group_leader, comm);

	struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
	u32 level = deepest_level_that_fits(actor, cgroup);
	struct kernfs_node *node = BPF_CORE_READ(cgroup_ancestor(cgroup, level), kn);

	for (int depth = 0; depth <= MAX_CGROUP_DEPTH; depth++) {
		struct kernfs_node *parent = kernfs_parent(node);

		if (!parent)
			return 0;
		if (!append_cgroup_name(actor, (u64)BPF_CORE_READ(node, name)))
			break;
		node = parent;
	}
	actor->cgroup_cut = DMG_CUT_OUTER;
	return 0;
}

GLOBAL_FUNC int save_current_process(u64 process)
{
	if (bpf_map_lookup_elem(&known_processes, &process) ||
	    insert_element(&known_processes, &process, &unknown_process))
		return 0;

	struct known_process *known = bpf_map_lookup_elem(&known_processes, &process);

	if (known) {
		describe_task(&known->actor, (u64)current_task());
		known->leader = (u64)BPF_CORE_READ(current_task(), group_leader);
	}
	return 0;
}

/* Who was running at an event whose alert may come later. A time of 0 means that it is not known.
 */
struct witness {
	u64 boot_time_ns;
	u64 process;
	u32 uid;
	u16 context;
	u16 cpu;
};

INLINE void take_witness(struct witness *witness)
{
	witness->boot_time_ns = bpf_ktime_get_boot_ns();
	witness->process = process_cookie(current_task());
	witness->uid = task_uid(current_task());
	witness->context = current_context();
	witness->cpu = bpf_get_smp_processor_id();
	save_current_process(witness->process);
}

INLINE void describe_known_process(struct dmg_actor *actor, u64 process, u32 uid)
{
	struct known_process *known = bpf_map_lookup_elem(&known_processes, &process);

	describe_task(actor, 0);
	if (known)
		bpf_probe_read_kernel(actor, sizeof(*actor), &known->actor);
	actor->process = process;
	actor->uid = uid;
}

/* False when in doubt. If the task_struct has been reused, its cookie no longer matches. */
INLINE bool process_has_ended(u64 process)
{
	struct known_process *known = bpf_map_lookup_elem(&known_processes, &process);

	if (!known || !known->leader)
		return false;

	struct task_struct *leader = (struct task_struct *)known->leader;

	/* A reaped leader's signal_struct is free too. One that an exec replaced leads no more. */
	if (!BPF_CORE_READ(leader, thread_pid) && BPF_CORE_READ(leader, group_leader) == leader)
		return true;
	return process_cookie(leader) != process || !BPF_CORE_READ(leader, signal, live.counter);
}

INLINE bool process_is_known_to_live(u64 process)
{
	return process && bpf_map_lookup_elem(&known_processes, &process) &&
	       !process_has_ended(process);
}

INLINE void describe_holder(struct dmg_actor *actor, const struct dmg_violation *violation)
{
	const struct dmg_mapping *mapping = &violation->mapping;

	if (is_held_by_an_mm(mapping->domain))
		describe_task(actor, violation->holder_task);
	else
		describe_known_process(actor, mapping->process, mapping->uid);
}

#endif
