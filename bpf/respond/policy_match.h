/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds the policy rule, an exception or a mode, that applies to a violation before any response.
 */
#ifndef DMG_RESPOND_POLICY_MATCH_H
#define DMG_RESPOND_POLICY_MATCH_H

#include "state/actors.h"
#include "state/misses.h"
#include "state/owners.h"
#include "state/stacks.h"

/* A match uses one policy throughout, even if the daemon switches meanwhile. */
INLINE const struct dmg_policy *policy_of(const struct policy_match *policy_match)
{
	return &state.policies[index_below(policy_match->policy, 2)];
}

#define for_each_policy_rule(i, policy_match)                                                    \
	for (u32 i = 0; (i) < DMG_MAX_POLICY_RULES && (i) < policy_of(policy_match)->rule_count; \
	     (i)++)

INLINE const struct dmg_policy_rule *policy_rule_at(const struct policy_match *policy_match, u32 i)
{
	return &policy_of(policy_match)->rules[i];
}

/*
 * Marks the rules that match policy_match->function in policy_match->module. Nearly every stack has
 * built-in frames, so a rule that names only the kernel is not matched by a frame.
 * match_code_conditions() matches it when the stacks have no module at all.
 */
INLINE void match_code(struct policy_match *policy_match)
{
	for_each_policy_rule(i, policy_match) {
		const struct dmg_policy_rule *rule = policy_rule_at(policy_match, i);

		if (rule->fingerprint ?
			    rule->fingerprint == policy_match->fingerprint :
		    rule->function ?
			    rule->function == policy_match->function &&
				    (!rule->module || rule->module == policy_match->module) :
			    rule->module == policy_match->module &&
				    (!policy_match->function ||
				     policy_match->module != policy_of(policy_match)->kernel_name))
			policy_match->code_met[i] = DMG_IF_CODE;
	}
}

GLOBAL_FUNC int match_module(struct policy_match *policy_match, u64 module)
{
	if (policy_match && module) {
		policy_match->function = policy_match->fingerprint = 0;
		policy_match->module = module;
		match_code(policy_match);
	}
	return 0;
}

INLINE void extend_fingerprint(struct policy_match *policy_match, u8 byte)
{
	WRITE_ONCE(policy_match->fingerprint,
		   dmg_fingerprint_byte(READ_ONCE(policy_match->fingerprint), byte));
}

/* The text is "function.suffix+0x1/0x2 [module]". The hashes stay in memory for the verifier. */
INLINE void hash_frame(struct policy_match *policy_match)
{
	policy_match->function = settings.seed;
	policy_match->fingerprint = policy_match->fingerprint_seed;
	policy_match->module = 0;
	for (u32 i = 0; i < DMG_FUNCTION_BYTES; i++) {
		char byte = policy_match->text[i];

		if (!byte || byte == '.' || byte == '+')
			break;
		WRITE_ONCE(policy_match->function,
			   dmg_hash_byte(READ_ONCE(policy_match->function), byte));
		extend_fingerprint(policy_match, byte);
	}
	extend_fingerprint(policy_match, 0);
	for (u32 i = 0; i < sizeof(policy_match->text); i++) {
		char byte = policy_match->text[i];
		u64 module = READ_ONCE(policy_match->module);

		if (!byte || byte == ']')
			break;
		WRITE_ONCE(policy_match->module, byte == '[' ? settings.seed :
						 module	     ? dmg_hash_byte(module, byte) :
							       0);
		if (module)
			extend_fingerprint(policy_match, byte);
	}
	extend_fingerprint(policy_match, 0);
}

GLOBAL_FUNC int match_frame(struct policy_match *policy_match, u64 address, u32 depth,
			    u32 own_frames)
{
	if (!policy_match || depth < own_frames)
		return 0;
	bpf_snprintf(policy_match->text, sizeof(policy_match->text), "%pB", &address,
		     sizeof(address));
	hash_frame(policy_match);
	for (int i = 0; i < DMG_TRACER_MODULES; i++)
		if (READ_ONCE(policy_match->module) == policy_of(policy_match)->tracer_modules[i])
			return 0;
	if (policy_match->module)
		policy_match->saw_module = true;
	else
		policy_match->module = policy_of(policy_match)->kernel_name;
	match_code(policy_match);
	return 0;
}

/* Returns whether the stack is known. */
INLINE bool match_stack(struct policy_match *policy_match, u32 id)
{
	struct stack *stack = bpf_map_lookup_elem(&stacks, &id);

	for (u32 i = 0; stack && i < DMG_FREE_FRAMES && stack->frames[i]; i++)
		match_frame(policy_match, stack->frames[i], i, stack->own_frames);
	return stack;
}

/* `slot` is the profile's slot plus one, or 0 for none. */
INLINE void match_profile(struct policy_match *policy_match, u32 slot)
{
	if (!slot)
		return;
	match_module(policy_match, profile_state(slot - 1)->name);
	match_module(policy_match, profile_state(slot - 1)->module);
}

INLINE void match_code_conditions(struct policy_match *policy_match,
				  const struct dmg_mapping *mapping, u32 kind, u32 free_stack,
				  u32 pool)
{
	u32 table = mapping->domain == DMG_DOMAIN_GPU ? profile_of_space(mapping->space) + 1 : 0;
	u64 key = 1 | pool << 1 | table << 8 | kind << 12 | mapping->domain << 13 |
		  (u64)free_stack << 16 | (u64)mapping->stack << 40;

	if (key == policy_match->code_key || !(policy_of(policy_match)->conditions & DMG_IF_CODE))
		return;
	policy_match->code_key = key;
	policy_match->fingerprint_seed =
		policy_of(policy_match)
			->fingerprint_seeds[index_below(kind, DMG_KIND_COUNT)]
					   [index_below(mapping->domain, DMG_DOMAIN_SLOTS)];
	policy_match->saw_module = false;
	__builtin_memset(policy_match->code_met, 0, sizeof(policy_match->code_met));

	u32 known = barrier_val(match_stack(policy_match, free_stack));

	known |= barrier_val(match_stack(policy_match, mapping->stack));
	if (known && !policy_match->saw_module)
		match_module(policy_match, policy_of(policy_match)->kernel_name);
	match_profile(policy_match, pool);
	match_profile(policy_match, table);
}

/* Identifies a file for as long as it exists, whatever it is called and wherever it is mounted. */
INLINE u64 file_identity(struct file *file)
{
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	u64 identity = mix(settings.seed, BPF_CORE_READ(inode, i_sb, s_dev));

	identity = mix(identity, BPF_CORE_READ(inode, i_ino));
	return inode ? mix(identity, BPF_CORE_READ(inode, i_generation)) | 1 : 0;
}

/* Extends the path hash in policy_match->cgroup by this cgroup, and marks the rules that match. */
GLOBAL_FUNC int match_cgroup(struct policy_match *policy_match, u64 cgroup)
{
	if (!policy_match)
		return 0;
	bpf_probe_read_kernel_str(policy_match->text, sizeof(policy_match->text),
				  BPF_CORE_READ((struct cgroup *)cgroup, kn, name));
	policy_match->cgroup = dmg_hash_byte(policy_match->cgroup, '/');
	for (u32 i = 0; i < sizeof(policy_match->text) && policy_match->text[i]; i++)
		WRITE_ONCE(policy_match->cgroup,
			   dmg_hash_byte(READ_ONCE(policy_match->cgroup), policy_match->text[i]));
	for_each_policy_rule(i, policy_match)
		if (policy_rule_at(policy_match, i)->cgroup == policy_match->cgroup)
			policy_match->holder_met[i] |= DMG_IF_CGROUP;
	return 0;
}

GLOBAL_FUNC int match_task(struct policy_match *policy_match, u64 address)
{
	struct task_struct *task = (struct task_struct *)address;
	/* 2 matches nothing: an identity is odd, and an unused version is 0. */
	u64 executable = file_identity(BPF_CORE_READ(task, mm, exe_file)) ?: 2;
	u32 uid = task_uid(task);

	if (!policy_match)
		return 0;
	for_each_policy_rule(i, policy_match) {
		for (int version = 0; version < DMG_FILE_VERSIONS; version++)
			if (policy_rule_at(policy_match, i)->executables[version] == executable)
				policy_match->holder_met[i] |= DMG_IF_EXECUTABLE;
		if (policy_rule_at(policy_match, i)->uid == uid)
			policy_match->holder_met[i] |= DMG_IF_USER;
	}
	return 0;
}

/* The live task that holds the mapping, or 0. */
GLOBAL_FUNC u64 holder_of(const struct dmg_mapping *mapping)
{
	if (!mapping)
		return 0;
	if (is_held_by_an_mm(mapping->domain))
		return mapping->space ? (u64)mm_task(mm_of_mapping(mapping)) : 0;

	u64 process = mapping->process;

	if (process == process_cookie(current_task()))
		return (u64)current_task();

	struct known_process *known = bpf_map_lookup_elem(&known_processes, &process);

	return known && process_cookie((struct task_struct *)known->leader) == process ?
		       known->leader :
		       0;
}

INLINE void match_holder_conditions(struct policy_match *policy_match, u64 task)
{
	if ((task | 1) == policy_match->holder_key)
		return;
	policy_match->holder_key = task | 1;
	__builtin_memset(policy_match->holder_met, 0, sizeof(policy_match->holder_met));
	if (!task)
		return;
	match_task(policy_match, task);
	if (!(policy_of(policy_match)->conditions & DMG_IF_CGROUP))
		return;

	struct cgroup *own_cgroup = BPF_CORE_READ((struct task_struct *)task, cgroups, dfl_cgrp);
	u32 depth = BPF_CORE_READ(own_cgroup, level);

	policy_match->cgroup = settings.seed;
	for (u32 level = 1; level <= DMG_CGROUP_LEVELS && level <= barrier_val(depth); level++)
		match_cgroup(policy_match, (u64)cgroup_ancestor(own_cgroup, level));
}

GLOBAL_FUNC int find_policy_rule(struct policy_match *policy_match, u32 kind, u32 domain,
				 u32 mapper_uid)
{
	if (!policy_match)
		return 0;
	policy_match->mode = policy_of(policy_match)->mode;
	policy_match->counter = policy_match->may_be_excepted = 0;
	for_each_policy_rule(i, policy_match) {
		const struct dmg_policy_rule *rule = policy_rule_at(policy_match, i);
		u32 met = policy_match->code_met[i] | policy_match->holder_met[i];

		/*
		 * A device mapping survives an exec of sudo, so its maker's uid must match as well.
		 */
		if (!is_held_by_an_mm(domain) && rule->uid != mapper_uid)
			met &= ~DMG_IF_USER;
		if (rule->conditions & ~met ||
		    (rule->domain != DMG_ANY && rule->domain != domain) ||
		    (rule->kind != DMG_ANY && rule->kind != kind))
			continue;
		/*
		 * Only the daemon can tell which frame is guilty. So a fingerprint just turns
		 * enforcement off here, and the daemon drops the alert if it has that fingerprint.
		 */
		if (rule->fingerprint) {
			WRITE_ONCE(policy_match->may_be_excepted, true);
			continue;
		}
		policy_match->mode = rule->mode;
		policy_match->counter = rule->counter;
		break;
	}
	if (READ_ONCE(policy_match->may_be_excepted))
		policy_match->mode = DMG_MODE_AUDIT;
	if (policy_match->mode > settings.mode)
		policy_match->mode = settings.mode;
	return 0;
}

GLOBAL_FUNC int apply_policy_rules(struct scratch *scratch, u32 kind, u32 pool, u32 use_holder)
{
	if (!settings.has_policy_rules || !scratch)
		return 0;

	struct policy_match *policy_match = &scratch->policy_match;

	if (!policy_match->holder_key)
		policy_match->policy = READ_ONCE(state.policy_in_force);
	match_code_conditions(policy_match, &scratch->mapping, kind,
			      kind == DMG_FREE_BEFORE_UNMAP ? scratch->stack : 0, pool);
	match_holder_conditions(policy_match, use_holder ? holder_of(&scratch->mapping) : 0);
	return find_policy_rule(policy_match, kind, scratch->mapping.domain, scratch->mapping.uid);
}

/* These two match scratch->mapping. A free has its stack in scratch->stack. */
INLINE void match_policy_on_free(struct scratch *scratch, bool use_holder)
{
	if (settings.has_policy_rules)
		apply_policy_rules(scratch, DMG_FREE_BEFORE_UNMAP, scratch->free_ctx.pool,
				   use_holder);
}

INLINE void match_policy_on_map(struct scratch *scratch)
{
	if (settings.has_policy_rules)
		apply_policy_rules(scratch, DMG_MAP_AFTER_FREE,
				   pool_of(meta_read(scratch->mapping.pfn)), true);
}

/* The mode of the last match. For an exception that is audit. */
INLINE enum dmg_mode matched_mode(const struct scratch *scratch)
{
	return settings.has_policy_rules ? scratch->policy_match.mode : settings.mode;
}

/* Whether an exception or a weaker mode lets pass what the gate would otherwise refuse. */
INLINE bool is_excepted(const struct scratch *scratch)
{
	return settings.mode == DMG_MODE_BLOCK && matched_mode(scratch) != DMG_MODE_BLOCK;
}

/* The flags to set on a mapping once the policy has been matched for it. */
INLINE u64 matched_flags(const struct scratch *scratch)
{
	return MAPPING_REPORTED | (is_excepted(scratch) ? MAPPING_EXCEPTED : 0);
}

/* Returns whether an exception matched. Counts one hit per call, however many pages it has. */
INLINE bool take_exception(struct scratch *scratch)
{
	u32 counter = settings.has_policy_rules ? scratch->policy_match.counter : 0;

	if (counter && counter != scratch->policy_match.counted) {
		scratch->policy_match.counted = counter;
		atomic_fetch_add(&state.hits[index_below(counter - 1, DMG_POLICY_RULE_SLOTS)], 1);
		atomic_fetch_add(&state.excepted, 1);
	}
	return counter;
}

#endif
