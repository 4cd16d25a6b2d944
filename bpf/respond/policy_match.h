/* SPDX-License-Identifier: GPL-2.0 */
/* Applies the policy's exceptions and modes to a violation, before anything is done about it. */
#ifndef DMG_RESPOND_POLICY_MATCH_H
#define DMG_RESPOND_POLICY_MATCH_H

#include "state/actors.h"
#include "state/misses.h"
#include "state/owners.h"
#include "state/stacks.h"

/* A ruling keeps to one policy, even if the daemon switches meanwhile. */
INLINE const struct dmg_policy *policy_of(const struct ruling *ruling)
{
	return &state.policies[index_below(ruling->policy, 2)];
}

#define for_each_clause(i, ruling) \
	for (u32 i = 0; i < DMG_MAX_CLAUSES && i < policy_of(ruling)->clause_count; i++)

INLINE const struct dmg_clause *clause_at(const struct ruling *ruling, u32 i)
{
	return &policy_of(ruling)->clauses[i];
}

/* Of ruling->function in ruling->module. The kernel as a module needs a function beside it. */
INLINE void meet_code(struct ruling *ruling)
{
	for_each_clause(i, ruling) {
		const struct dmg_clause *clause = clause_at(ruling, i);

		if (clause->function ?
			    clause->function == ruling->function &&
				    (!clause->module || clause->module == ruling->module) :
			    clause->module == ruling->module &&
				    (!ruling->function ||
				     ruling->module != policy_of(ruling)->kernel_name))
			ruling->code_met[i] = DMG_IF_CODE;
	}
}

VERIFIED_ALONE int meet_module(struct ruling *ruling, u64 module)
{
	if (ruling && module) {
		ruling->function = 0;
		ruling->module = module;
		meet_code(ruling);
	}
	return 0;
}

/* The text is "function.suffix+0x1/0x2 [module]". The hashes stay in memory for the verifier. */
INLINE void hash_frame(struct ruling *ruling)
{
	ruling->function = settings.seed;
	ruling->module = 0;
	for (u32 i = 0; i < DMG_FUNCTION_BYTES; i++) {
		char byte = ruling->text[i];

		if (!byte || byte == '.' || byte == '+')
			break;
		WRITE_ONCE(ruling->function, dmg_hash_byte(READ_ONCE(ruling->function), byte));
	}
	for (u32 i = 0; i < sizeof(ruling->text); i++) {
		char byte = ruling->text[i];
		u64 module = READ_ONCE(ruling->module);

		if (!byte || byte == ']')
			break;
		WRITE_ONCE(ruling->module, byte == '[' ? settings.seed :
					   module      ? dmg_hash_byte(module, byte) :
							 0);
	}
}

VERIFIED_ALONE int meet_frame(struct ruling *ruling, u64 address)
{
	if (!ruling)
		return 0;
	bpf_snprintf(ruling->text, sizeof(ruling->text), "%pB", &address, sizeof(address));
	hash_frame(ruling);
	for (int i = 0; i < DMG_TRACER_MODULES; i++)
		if (READ_ONCE(ruling->module) == policy_of(ruling)->tracer_modules[i])
			return 0;
	if (ruling->module)
		ruling->saw_module = true;
	else
		ruling->module = policy_of(ruling)->kernel_name;
	meet_code(ruling);
	return 0;
}

/* Returns whether the stack is known. */
INLINE bool meet_stack(struct ruling *ruling, u32 id)
{
	struct stack *stack = bpf_map_lookup_elem(&stacks, &id);

	for (u32 i = 0; stack && i < DMG_FREE_FRAMES && stack->frames[i]; i++)
		meet_frame(ruling, stack->frames[i]);
	return stack;
}

/* The slot is given plus one. */
INLINE void meet_profile(struct ruling *ruling, u32 slot)
{
	if (!slot)
		return;
	meet_module(ruling, profile_state(slot - 1)->name);
	meet_module(ruling, profile_state(slot - 1)->module);
}

INLINE void test_code(struct ruling *ruling, const struct dmg_mapping *mapping, u32 free_stack,
		      u32 pool)
{
	u32 table = mapping->domain == DMG_DOMAIN_GPU ? profile_of_space(mapping->space) + 1 : 0;
	u64 key = 1 | pool << 1 | table << 8 | (u64)free_stack << 16 | (u64)mapping->stack << 40;

	if (key == ruling->code_key || !(policy_of(ruling)->conditions & DMG_IF_CODE))
		return;
	ruling->code_key = key;
	ruling->saw_module = false;
	__builtin_memset(ruling->code_met, 0, sizeof(ruling->code_met));

	u32 known = opaque(meet_stack(ruling, free_stack));

	known |= opaque(meet_stack(ruling, mapping->stack));
	if (known && !ruling->saw_module)
		meet_module(ruling, policy_of(ruling)->kernel_name);
	meet_profile(ruling, pool);
	meet_profile(ruling, table);
}

/* A file as long as it exists, whatever it is called and wherever it is mounted. */
INLINE u64 file_identity(struct file *file)
{
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	u64 identity = mix(settings.seed, BPF_CORE_READ(inode, i_sb, s_dev));

	identity = mix(identity, BPF_CORE_READ(inode, i_ino));
	return inode ? mix(identity, BPF_CORE_READ(inode, i_generation)) | 1 : 0;
}

/* Adds the cgroup's name to the path in ruling->cgroup. */
VERIFIED_ALONE int meet_cgroup(struct ruling *ruling, u64 cgroup)
{
	if (!ruling)
		return 0;
	bpf_probe_read_kernel_str(ruling->text, sizeof(ruling->text),
				  BPF_CORE_READ((struct cgroup *)cgroup, kn, name));
	ruling->cgroup = dmg_hash_byte(ruling->cgroup, '/');
	for (u32 i = 0; i < sizeof(ruling->text) && ruling->text[i]; i++)
		WRITE_ONCE(ruling->cgroup,
			   dmg_hash_byte(READ_ONCE(ruling->cgroup), ruling->text[i]));
	for_each_clause(i, ruling)
		if (clause_at(ruling, i)->cgroup == ruling->cgroup)
			ruling->holder_met[i] |= DMG_IF_CGROUP;
	return 0;
}

VERIFIED_ALONE int meet_task(struct ruling *ruling, u64 address)
{
	struct task_struct *task = (struct task_struct *)address;
	/* An identity is odd, and an unused version is 0. */
	u64 executable = file_identity(BPF_CORE_READ(task, mm, exe_file)) ?: 2;
	u32 uid = task_uid(task);

	if (!ruling)
		return 0;
	for_each_clause(i, ruling) {
		for (int version = 0; version < DMG_FILE_VERSIONS; version++)
			if (clause_at(ruling, i)->executables[version] == executable)
				ruling->holder_met[i] |= DMG_IF_EXECUTABLE;
		if (clause_at(ruling, i)->uid == uid)
			ruling->holder_met[i] |= DMG_IF_USER;
	}
	return 0;
}

/* The living process that holds the mapping, or 0. */
VERIFIED_ALONE u64 holder_of(const struct dmg_mapping *mapping)
{
	if (!mapping)
		return 0;
	if (mapping->domain == DMG_DOMAIN_CPU)
		return mapping->space ? (u64)mm_task(mapping->space) : 0;

	u64 process = mapping->process;

	if (process == process_word(current_task()))
		return (u64)current_task();

	struct known_process *known = bpf_map_lookup_elem(&known_processes, &process);

	return known && process_word((struct task_struct *)known->leader) == process ?
		       known->leader :
		       0;
}

INLINE void test_holder(struct ruling *ruling, u64 task)
{
	if ((task | 1) == ruling->holder_key)
		return;
	ruling->holder_key = task | 1;
	__builtin_memset(ruling->holder_met, 0, sizeof(ruling->holder_met));
	if (!task)
		return;
	meet_task(ruling, task);
	if (!(policy_of(ruling)->conditions & DMG_IF_CGROUP))
		return;

	struct cgroup *own_cgroup = BPF_CORE_READ((struct task_struct *)task, cgroups, dfl_cgrp);
	u64 ancestors = (u64)own_cgroup + bpf_core_field_offset(struct cgroup, ancestors);
	u32 depth = BPF_CORE_READ(own_cgroup, level);

	ruling->cgroup = settings.seed;
	for (u32 level = 1; level <= DMG_CGROUP_LEVELS && level <= opaque(depth); level++)
		meet_cgroup(ruling, peek64(ancestors + level * sizeof(u64)));
}

VERIFIED_ALONE int find_clause(struct ruling *ruling, u32 kind, u32 domain, u32 mapper_uid)
{
	if (!ruling)
		return 0;
	ruling->mode = policy_of(ruling)->mode;
	ruling->counter = 0;
	for_each_clause(i, ruling) {
		const struct dmg_clause *clause = clause_at(ruling, i);
		u32 met = ruling->code_met[i] | ruling->holder_met[i];

		/* A device mapping outlasts an exec, as of sudo, which makes its process root's. */
		if (domain != DMG_DOMAIN_CPU && clause->uid != mapper_uid)
			met &= ~DMG_IF_USER;
		if (clause->conditions & ~met ||
		    (clause->domain != DMG_ANY && clause->domain != domain) ||
		    (clause->kind != DMG_ANY && clause->kind != kind))
			continue;
		ruling->mode = clause->mode;
		ruling->counter = clause->counter;
		break;
	}
	if (ruling->mode > settings.mode)
		ruling->mode = settings.mode;
	return 0;
}

VERIFIED_ALONE int apply_clauses(struct work *work, u32 kind, u32 pool, u32 holder_counts)
{
	if (!settings.has_clauses || !work)
		return 0;

	struct ruling *ruling = &work->ruling;

	if (!ruling->holder_key)
		ruling->policy = READ_ONCE(state.policy_in_force);
	test_code(ruling, &work->record, kind == DMG_FREE_BEFORE_UNMAP ? work->stack : 0, pool);
	test_holder(ruling, holder_counts ? holder_of(&work->record) : 0);
	return find_clause(ruling, kind, work->record.domain, work->record.uid);
}

/* Each rules on work->record. A free has its stack in work->stack. */
INLINE void rule_on_free(struct work *work, bool holder_counts)
{
	if (settings.has_clauses)
		apply_clauses(work, DMG_FREE_BEFORE_UNMAP, work->judgement.pool, holder_counts);
}

INLINE void rule_on_map(struct work *work)
{
	if (settings.has_clauses)
		apply_clauses(work, DMG_MAP_AFTER_FREE, pool_of(word_read(work->record.pfn)), true);
}

/* An exception has the mode audit. */
INLINE enum dmg_mode ruled_mode(const struct work *work)
{
	return settings.has_clauses ? work->ruling.mode : settings.mode;
}

/* Whether the gate is to let pass what it could refuse. */
INLINE bool is_waived(const struct work *work)
{
	return settings.mode == DMG_MODE_BLOCK && ruled_mode(work) != DMG_MODE_BLOCK;
}

/* The flags of a record that has been ruled on. */
INLINE u64 ruled_flags(const struct work *work)
{
	return RECORD_REPORTED | (is_waived(work) ? RECORD_WAIVED : 0);
}

/* Counts one hit for a call, however many pages it has. */
INLINE bool take_exception(struct work *work)
{
	u32 counter = settings.has_clauses ? work->ruling.counter : 0;

	if (counter && counter != work->ruling.counted) {
		work->ruling.counted = counter;
		ordered_add(&state.hits[index_below(counter - 1, DMG_CLAUSE_SLOTS)], 1);
		ordered_add(&state.excepted, 1);
	}
	return counter;
}

#endif
