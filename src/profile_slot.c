// SPDX-License-Identifier: GPL-2.0
#include "profile_slot.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>

#include "driver_programs.h"
#include "gate_state.h"
#include "util.h"

static struct dmg_profile_state *state_of(const struct profile_slot *slot)
{
	return &monitor_state(slot->monitor)->profiles[slot->number];
}

static uint32_t index_of(const struct profile_slot *slot, unsigned int rule)
{
	return slot->number * DMG_PROFILE_RULES + rule;
}

static int map_named(const struct profile_slot *slot, const char *name)
{
	return bpf_object__find_map_fd_by_name(driver_programs(slot->monitor), name);
}

static uint64_t count_losses(const struct profile_slot *slot)
{
	int losses = driver_programs_command(slot->monitor, DMG_RULES_COUNT_LOSSES, slot->number);

	return losses > 0 ? losses : 0;
}

uint64_t slot_unsettled_losses(const struct profile_slot *slot)
{
	uint64_t losses = count_losses(slot);
	uint64_t settled = state_of(slot)->losses_settled;

	return losses > settled ? losses - settled : 0;
}

/* A key that has gone makes the walk start over, so each is forgotten only after the next is read.
 */
static void forget_spaces(const struct profile_slot *slot)
{
	int spaces = monitor_map(slot->monitor, "spaces");
	uint64_t next;

	for (int error = bpf_map_get_next_key(spaces, NULL, &next); !error;) {
		uint64_t space = next;

		error = bpf_map_get_next_key(spaces, &space, &next);
		if (DMG_SPACE_PROFILE(space) == slot->number)
			driver_programs_command(slot->monitor, DMG_RULES_FORGET_SPACE, space);
	}
}

static void forget(const struct profile_slot *slot)
{
	__atomic_store_n(&state_of(slot)->live, false, __ATOMIC_SEQ_CST);
	driver_programs_command(slot->monitor, DMG_RULES_FORGET_TAGS, slot->number);
	forget_spaces(slot);
}

static void go_live(const struct profile_slot *slot)
{
	state_of(slot)->losses_settled = count_losses(slot);
	__atomic_store_n(&state_of(slot)->live, true, __ATOMIC_SEQ_CST);
}

uint64_t slot_begin_anew(struct profile_slot *slot)
{
	uint64_t before = state_of(slot)->losses_settled;

	forget(slot);
	go_live(slot);
	return state_of(slot)->losses_settled > before ? state_of(slot)->losses_settled - before :
							 0;
}

/* An earlier user of the slot has left its counts. */
static int store_rule(const struct profile_slot *slot, unsigned int rule)
{
	_Static_assert(sizeof(struct dmg_rule_tally) == sizeof(struct dmg_probe_tally),
		       "one blank");
	uint32_t index = index_of(slot, rule);
	auto_free struct dmg_rule_tally *blank =
		calloc(monitor_settings(slot->monitor)->cpus, sizeof(*blank));
	int error = blank ? bpf_map_update_elem(map_named(slot, "rule_tallies"), &index, blank, 0) :
			    -ENOMEM;

	for (int moment = 0; !error && moment < DMG_MOMENT_COUNT; moment++) {
		uint32_t probe = DMG_PROBE(DMG_RULE_HOOK(index), moment);

		error = bpf_map_update_elem(monitor_map(slot->monitor, "probe_tallies"), &probe,
					    blank, 0);
	}
	return error ?:
		       bpf_map_update_elem(map_named(slot, "rules"), &index,
					   &slot->rules.all[rule].compiled, 0);
}

/* Older kernels take no module in the name, and refuse a plain one that is ambiguous. */
static int attach_probe(struct profile_slot *slot, unsigned int rule, const char *whole_name,
			enum dmg_moment moment)
{
	const struct bpf_object *object = driver_programs(slot->monitor);
	uint64_t cookie = DMG_PROBE(DMG_RULE_HOOK(index_of(slot, rule)), moment);
	struct bpf_link **link = &slot->links[rule][moment];
	int error = probe_attach(object, "driver_probe", whole_name, cookie, link);

	if (error != -ENOENT)
		return error;
	return probe_attach(object, "driver_probe", slot->rules.all[rule].function, cookie, link);
}

static void gate_rule(struct profile_slot *slot, unsigned int rule, const char *whole_name)
{
	int error = gate_add_driver_function(index_of(slot, rule), slot->rules.all[rule].refusal,
					     whole_name);

	slot->gated[rule] = !error;
	if (error)
		refuse(&slot->ungated,
		       "the gate cannot stand before %s (%s), as when it is livepatched or built without ftrace, so its holders are only contained",
		       whole_name, strerror(-error));
}

/*
 * What is attached last runs first. The return probe must have its turn before the gate skips the
 * call, and the entry probe before the return probe hides the caller.
 */
static int attach_rule(struct profile_slot *slot, unsigned int rule, const char *whole_name)
{
	const struct dmg_rule *compiled = &slot->rules.all[rule].compiled;
	int error = store_rule(slot, rule);

	if (!error && monitor_settings(slot->monitor)->mode == DMG_MODE_BLOCK &&
	    state_of(slot)->flags & DMG_PROFILE_ENFORCES &&
	    rule_can_be_refused(&slot->rules.all[rule]))
		gate_rule(slot, rule, whole_name);
	if (!error && compiled->returns)
		error = attach_probe(slot, rule, whole_name, DMG_AT_EXIT);
	if (!error && !slot->gated[rule])
		error = attach_probe(slot, rule, whole_name, DMG_AT_ENTRY);
	return error;
}

int slot_attach(struct profile_slot *slot, const char *module, uint32_t flags,
		struct obstacle *obstacle)
{
	*state_of(slot) = (struct dmg_profile_state){ .flags = flags, .rules = slot->rules.count };
	for (unsigned int rule = 0; rule < slot->rules.count; rule++) {
		char name[2 * IDENTIFIER_TEXT];

		snprintf(name, sizeof(name), "%s%s%s", module ?: "", module ? ":" : "",
			 slot->rules.all[rule].function);

		int error = attach_rule(slot, rule, name);

		if (error) {
			slot_detach(slot);
			return refuse(obstacle, "the kernel refuses a kprobe on %s (%s)", name,
				      strerror(-error));
		}
	}
	go_live(slot);
	return 0;
}

void slot_detach(struct profile_slot *slot)
{
	struct dmg_state *state = monitor_state(slot->monitor);

	__atomic_store_n(&state_of(slot)->live, false, __ATOMIC_SEQ_CST);
	__atomic_store_n(&state_of(slot)->rules, 0, __ATOMIC_SEQ_CST);
	for (unsigned int rule = 0; rule < slot->rules.count; rule++) {
		if (slot->gated[rule])
			gate_remove_driver_function(index_of(slot, rule));
		for (int moment = DMG_MOMENT_COUNT; moment--;) {
			/* The kernel's counts go with the probe. */
			state->probes[DMG_PROBE(DMG_RULE_HOOK(index_of(slot, rule)), moment)].hits =
				0;
			bpf_link__destroy(slot->links[rule][moment]);
			slot->links[rule][moment] = NULL;
		}
	}
	forget(slot);
}

struct dmg_rule_tally slot_tally(const struct profile_slot *slot, unsigned int rule)
{
	uint32_t cpus = monitor_settings(slot->monitor)->cpus;
	auto_free struct dmg_rule_tally *tallies = calloc(cpus, sizeof(*tallies));
	struct dmg_rule_tally total = {};
	uint32_t index = index_of(slot, rule);

	if (!tallies || bpf_map_lookup_elem(map_named(slot, "rule_tallies"), &index, tallies))
		return total;
	for (uint32_t cpu = 0; cpu < cpus; cpu++) {
		total.calls += tallies[cpu].calls;
		total.pages += tallies[cpu].pages;
	}
	return total;
}
