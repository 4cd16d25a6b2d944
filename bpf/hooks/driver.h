/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The hooks of driver profiles. They run on kprobes, which pin no module and fit any prototype. In
 * block mode a request from the gate replaces the entry probe. The daemon loads these programs only
 * when a profile's driver is present, and they have their own copy of the core.
 */
#ifndef DMG_HOOKS_DRIVER_H
#define DMG_HOOKS_DRIVER_H

#include "profile/gpu.h"
#include "profile/pool.h"
#include "state/forget.h"
#include "hooks/gate.h"

struct driver_key {
	u64 context;
	u64 frame;
	u64 rule;
};

/* The calls in progress. One whose return was missed ages out. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__type(key, struct driver_key);
	__type(value, struct call);
} driver_calls SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, DMG_RULE_SLOTS);
	__type(key, u32);
	__type(value, struct dmg_rule_counter);
} rule_counters SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 18);
} traces SEC(".maps");

static const struct call blank_call;

struct call_loop {
	struct scratch *scratch;
	struct call *call;
};

static long visit_callback(u32 iter, struct call_loop *loop)
{
	if (READ_ONCE(loop->call->pass) < PASS_HOLD && retag_next_page(loop->call))
		return LOOP_ON;
	return stop_if(READ_ONCE(loop->call->pass) >= PASS_TRACK ?
			       visit_gpu_page(loop->scratch, loop->call) :
			       visit_pool_page(loop->scratch, loop->call));
}

/*
 * Visits up to `limit` more pages, and returns whether the pass is over. This and its callers are
 * inlined, since the core below needs the rest of the 8 call frames.
 */
INLINE bool continue_pass(struct scratch *scratch, struct call *call, u32 limit)
{
	struct call_loop loop = { scratch, call };

	call->holding = (struct holding){};
	bpf_loop(limit, visit_callback, &loop, 0);
	flush_gpu_run(scratch, call);
	return pass_is_over(call);
}

INLINE void finish_pass(struct scratch *scratch, struct call *call)
{
	if (!continue_pass(scratch, call, MAX_LOOPS))
		count_skips(DMG_RULE_HOOK(call->machine.rule), 1);
}

GLOBAL_FUNC int count_call(struct call *call, u64 pages)
{
	if (!call)
		return 0;

	u32 rule = call->machine.rule;
	struct dmg_rule_counter *counter = bpf_map_lookup_elem(&rule_counters, &rule);

	if (counter) {
		__sync_fetch_and_add(&counter->calls, 1);
		__sync_fetch_and_add(&counter->pages, pages);
	}
	if (!READ_ONCE(state.tracing))
		return 0;

	struct dmg_trace *trace = bpf_ringbuf_reserve(&traces, sizeof(*trace), 0);

	if (!trace) {
		__sync_fetch_and_add(&state.traces_dropped, 1);
		return 0;
	}
	*trace = (struct dmg_trace){
		.boot_time_ns = bpf_ktime_get_boot_ns(),
		.space = mix(mix(settings.seed, variable(call, DMG_VAR_SPACE)), 0) >> 32,
		.address = variable(call, DMG_VAR_ADDRESS),
		.pfn = call->first_pfn,
		.pages = pages,
		.rule = rule,
		.pid = bpf_get_current_pid_tgid() >> 32,
		.refused = call->refused,
	};
	bpf_get_current_comm(trace->name, sizeof(trace->name));
	bpf_ringbuf_submit(trace, 0);
	return 0;
}

/*
 * A map is keyed without its frame, which the gate and the kretprobe see differently. That is safe
 * because no map function calls itself.
 */
INLINE struct driver_key key_of_call(u32 index, const struct dmg_rule *rule, u64 frame)
{
	return (struct driver_key){ running_context(), rule->event == DMG_RULE_MAP ? 0 : frame,
				    index };
}

INLINE struct call *open_call(const struct driver_key *key)
{
	bpf_map_update_elem(&driver_calls, key, &blank_call, BPF_ANY);

	struct call *call = bpf_map_lookup_elem(&driver_calls, key);

	if (call) {
		call->machine.rule = key->rule;
		call->machine.variables[DMG_VAR_APPLIES] = true;
		call->profile = key->rule / DMG_PROFILE_RULES;
	}
	return call;
}

INLINE void init_call_scratch(struct scratch *scratch, const struct call *call)
{
	scratch->unproved = !(profile_flags(call) & DMG_PROFILE_ENFORCES);
	scratch->can_hold = call->can_refuse && call->pass <= PASS_HOLD;
	scratch->stack = call->stack;
}

/*
 * Reads the event from the rule's variables once it takes effect. Returns whether it needs a stack.
 */
GLOBAL_FUNC int decode_event(struct call *call)
{
	struct dmg_rule *rule = call ? rule_at(call->machine.rule) : NULL;

	if (!call || !rule)
		return false;
	call->applies = variable(call, DMG_VAR_APPLIES) &&
			READ_ONCE(profile_state(call->profile)->live) && READ_ONCE(state.live);
	if (!call->applies)
		return false;
	open_source(&call->source, rule, call->machine.variables);
	if (rule->event <= DMG_RULE_FREE)
		return settings.history ||
		       (settings.has_policy_rules && rule->event == DMG_RULE_FREE &&
			policy()->conditions & DMG_IF_CODE);
	call->shadowed = is_smmu_table(variable(call, DMG_VAR_SPACE));
	return rule->event == DMG_RULE_MAP && !call->shadowed && !recall_stack(call);
}

GLOBAL_FUNC int prepare_event(struct call *call, u32 event)
{
	if (!call)
		return 0;
	if (event <= DMG_RULE_FREE) {
		prepare_pool_call(call, event);
	} else if (event == DMG_RULE_MAP && !call->shadowed) {
		prepare_gpu_map(call);
	} else if (event == DMG_RULE_MAP || event == DMG_RULE_MOVE) {
		call->first_pfn = next_pfn(&call->source);
		call->source.done = call->source.count;
	}
	return 0;
}

INLINE void report_pool_free(void *ctx, struct scratch *scratch, const struct call *call,
			     u64 caller, u64 gated)
{
	if (!scratch->violation.pages && !scratch->minor.pages)
		return;
	scratch->stack = call->stack ?: unwind(ctx, true, caller, gated);
	finish_free_violation(scratch);
	report(scratch);
}

/* The events that need no pass over pages: unmap, end, move and closing. */
INLINE void change_table(struct scratch *scratch, struct call *call, u32 event)
{
	u64 id = space_of_call(call);
	u64 start = page_start(variable(call, DMG_VAR_ADDRESS));
	u64 pages = call->source.count;
	struct space *space = space_find(id);

	if (event == DMG_RULE_UNMAP)
		forget_gpu_range(scratch, id, start, start + (pages << PAGE_SHIFT));
	else if (event == DMG_RULE_END)
		pages = end_gpu_space(scratch, id);
	else if (event == DMG_RULE_MOVE)
		move_gpu_page(scratch, call->profile, call->first_pfn,
			      pfn_of_element(&call->source.form, variable(call, DMG_VAR_TO)));
	else if (space)
		space->closing = true;
	count_call(call, pages);
}

/* Ends a map call that has mapped its first `mapped` pages. */
INLINE void commit_gpu_map(struct scratch *scratch, struct call *call, u64 mapped)
{
	call->kept = (s64)mapped > 0 ? min_u64(mapped, call->source.count) : 0;
	if (call->displaces && call->kept) {
		begin_pass(call, PASS_DISPLACE);
		finish_pass(scratch, call);
	}
	if (call->kept < call->source.count && !call->shadowed) {
		if (!repeats_are_adjacent(call))
			count_skips(DMG_RULE_HOOK(call->machine.rule), 1);
		begin_pass(call, PASS_UNDO);
		finish_pass(scratch, call);
	}
	if (call->refused || call->offender < call->kept)
		report_gpu_map(scratch, call);
	count_call(call, call->kept);
}

INLINE void handle_event(struct pt_regs *regs, struct call *call, const struct dmg_rule *rule,
			 bool returning)
{
	u32 event = rule->event;
	u64 caller = returning ? 0 : unstacked_caller(regs);
	bool begins = returning == rule->moment;

	if (begins && decode_event(call))
		call->stack = save_stack_with_top(regs, event == DMG_RULE_FREE, caller);
	if (!call->applies || call->refused)
		return;

	SCOPED_SCRATCH(scratch);

	if (!scratch) {
		count_skips(DMG_RULE_HOOK(call->machine.rule), 1);
		return;
	}
	if (begins)
		prepare_event(call, event);
	init_call_scratch(scratch, call);
	if (event > DMG_RULE_MAP) {
		change_table(scratch, call, event);
		return;
	}
	if (begins)
		finish_pass(scratch, call);
	if (event != DMG_RULE_MAP) {
		report_pool_free(regs, scratch, call, caller, 0);
		count_call(call, call->source.count);
	} else if (returning || !rule->returns) {
		commit_gpu_map(scratch, call,
			       returning ? variable(call, DMG_VAR_MAPPED) : call->source.count);
	}
}

INLINE bool epoch_is_current(u32 rule, u64 epoch)
{
	return epoch == READ_ONCE(profile_state(rule / DMG_PROFILE_RULES)->epoch);
}

SEC("kprobe")
int driver_probe(struct pt_regs *regs)
{
	u64 cookie = bpf_get_attach_cookie(regs);
	u32 probe = cookie;
	u32 returning = probe % 2;
	u32 index = probe / 2 - DMG_HOOK_SLOTS;
	struct dmg_rule *rule = rule_at(index);

	if (!rule || !epoch_is_current(index, cookie >> DMG_PROBE_EPOCH_SHIFT))
		return 0;
	count_probe_run(probe);

	struct driver_key key = key_of_call(index, rule, probed_frame(regs, returning));
	struct call *call = returning ? bpf_map_lookup_elem(&driver_calls, &key) : open_call(&key);

	if (!call) {
		/*
		 * During an upgrade this is no loss: the other instance saw the entry, and sees the
		 * return.
		 */
		if (!READ_ONCE(state.doubled))
			count_skips(probe / 2, 1);
		return 0;
	}
	if (returning) {
		call->machine.variables[DMG_VAR_RESULT] = probed_result(regs);
	} else {
		probed_arguments(regs, call->machine.variables);
		further_arguments(regs, call->machine.variables + PROBE_ARGUMENTS);
	}
	run_code(&call->machine, returning);
	handle_event(regs, call, rule, returning);
	if (returning || !rule->returns)
		bpf_map_delete_elem(&driver_calls, &key);
	return 0;
}

INLINE enum dmg_verdict decide_pool_free(u64 *ctx, struct scratch *scratch, struct call *call)
{
	bool is_over = continue_pass(scratch, call, DMG_GATE_SLICE_PAGES);

	report_pool_free(ctx, scratch, call, 0, REQUEST->gated);
	REQUEST->driver.pfn = call->holding.pfn;
	REQUEST->driver.hole_at = call->holding.hole_at;
	REQUEST->driver.hole = variable(call, DMG_VAR_HOLE);
	if (call->holding.adopt)
		return DMG_VERDICT_HOLD;
	if (!is_over || call->holding.hole_at)
		return DMG_VERDICT_MORE;
	call->must_hold &= call->can_refuse;
	if (call->pass == PASS_POOL && call->must_hold) {
		begin_pass(call, PASS_HOLD);
		return DMG_VERDICT_MORE;
	}
	call->refused = call->must_hold;
	count(DMG_COUNT_FREES_REFUSED, call->refused);
	count_call(call, call->source.count);
	return call->refused && !variable(call, DMG_VAR_HOLE_FITS) ? DMG_VERDICT_NO :
								     DMG_VERDICT_YES;
}

INLINE enum dmg_verdict decide_gpu_map(struct scratch *scratch, struct call *call, bool returns)
{
	bool is_denied = call->can_refuse && !call->shadowed && mapping_is_denied(&call->origin);
	bool is_over = is_denied || continue_pass(scratch, call, DMG_GATE_SLICE_PAGES);

	load_offender(scratch, call);
	call->refused = is_denied || call->lacks_room ||
			(call->can_refuse && map_is_refused(scratch, call->result));
	if (call->refused)
		call->source.count = call->source.done;
	if (call->refused || (is_over && !returns))
		commit_gpu_map(scratch, call, call->refused ? 0 : call->source.count);
	count(DMG_COUNT_MAPS_REFUSED, call->refused);
	if (call->refused)
		return DMG_VERDICT_NO;
	return is_over ? DMG_VERDICT_YES : DMG_VERDICT_MORE;
}

INLINE enum dmg_verdict decide_call(u64 *ctx, struct call *call, const struct dmg_rule *rule)
{
	if (!REQUEST->driver.round) {
#pragma unroll
		for (int i = 0; i < DMG_RULE_ARGUMENTS; i++)
			call->machine.variables[i] = REQUEST->driver.arguments[i];
		call->can_refuse = profile_flags(call) & DMG_PROFILE_ENFORCES;
		run_code(&call->machine, DMG_AT_ENTRY);
		if (decode_event(call))
			call->stack = save_gated_stack(ctx, rule->event == DMG_RULE_FREE);
		if (call->applies)
			prepare_event(call, rule->event);
	}
	if (!call->applies)
		return DMG_VERDICT_YES;

	struct scratch *scratch = gate_scratch();

	if (!scratch)
		return DMG_VERDICT_YES;
	init_call_scratch(scratch, call);
	if (rule->event == DMG_RULE_FREE)
		return decide_pool_free(ctx, scratch, call);
	return decide_gpu_map(scratch, call, rule->returns);
}

SEC("raw_tp.w")
int driver_request(u64 *ctx)
{
	u32 index = REQUEST->driver.rule;
	struct dmg_rule *rule = rule_at(index);

	if (!rule || REQUEST->verdict ||
	    !epoch_is_current(index, profile_probes(index / DMG_PROFILE_RULES)->epoch))
		return 0;

	/* This instance's kretprobes may be detached first, so leave new calls to its successor. */
	if (READ_ONCE(own_state.retiring) && !REQUEST->driver.round)
		return 0;

	struct driver_key key = key_of_call(index, rule, 0);
	struct call *call =
		REQUEST->driver.round ? bpf_map_lookup_elem(&driver_calls, &key) : open_call(&key);

	if (!call) {
		count_skips(DMG_RULE_HOOK(index), 1);
		return 0;
	}

	enum dmg_verdict verdict = decide_call(ctx, call, rule);

	if (verdict != DMG_VERDICT_MORE && verdict != DMG_VERDICT_HOLD && !rule->returns)
		bpf_map_delete_elem(&driver_calls, &key);
	REQUEST->verdict = verdict;
	return 0;
}

INLINE bool forget_space(u64 id, bool lives_on)
{
	SCOPED_SCRATCH(scratch);

	if (!lives_on) {
		end_gpu_space(scratch, id);
	} else if (scratch) {
		forget_gpu_range(scratch, id, 0, ~0ULL);
		if (space_find(id))
			note_incomplete_gpu_table(id);
	}
	return scratch;
}

/* (command, argument) */
SEC("raw_tp")
int driver_control(u64 *ctx)
{
	switch (ctx[0]) {
	case DMG_RULES_COUNT_LOSSES:
		return (int)min_u64(profile_losses(ctx[1]), MAX_LOSSES);
	case DMG_RULES_FORGET_TAGS:
		forget_tags(ctx[1] + 1);
		keep_held_pages(ctx[1]);
		return 0;
	default:
		return !forget_space(ctx[1], ctx[0] == DMG_RULES_EMPTY_SPACE);
	}
}

#endif
