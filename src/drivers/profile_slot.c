// SPDX-License-Identifier: GPL-2.0
#include "drivers/profile_slot.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"
#include "kernel/bpf_info.h"
#include "drivers/driver_programs.h"
#include "kernel/modules.h"
#include "monitor/gate_state.h"
#include "monitor/loader.h"
#include "monitor/policy_table.h"

static struct instance *instance_of(const struct profile_slot *slot)
{
	return monitor_instance(slot->monitor);
}

struct pinned_slot *pinned_slot(const struct profile_slot *slot)
{
	return &instance_of(slot)->metadata->slots[slot->number];
}

struct dmg_profile_state *slot_state(const struct profile_slot *slot)
{
	return &monitor_state(slot->monitor)->profiles[slot->number];
}

static struct dmg_profile_probes *probes_of(const struct profile_slot *slot)
{
	return &monitor_own_state(slot->monitor)->profiles[slot->number];
}

static uint32_t index_of(const struct profile_slot *slot, unsigned int rule)
{
	return slot->number * DMG_PROFILE_RULES + rule;
}

static uint32_t probe_of(const struct profile_slot *slot, unsigned int rule, enum dmg_moment moment)
{
	return DMG_PROBE(DMG_RULE_HOOK(index_of(slot, rule)), moment);
}

static uint64_t count_losses(const struct instance *instance, unsigned int number)
{
	int losses = driver_programs_command(instance, DMG_RULES_COUNT_LOSSES, number);

	return losses > 0 ? losses : 0;
}

uint64_t slot_unhandled_losses(const struct profile_slot *slot)
{
	uint64_t losses = count_losses(instance_of(slot), slot->number);
	uint64_t handled = probes_of(slot)->losses_handled;

	return losses > handled ? losses - handled : 0;
}

/*
 * Drops the slot's tags and spaces. bpf_map_get_next_key() starts over on a deleted key, so the
 * next key is read before a space is dropped.
 */
static void forget(const struct profile_slot *slot, const struct instance *programs,
		   enum dmg_rule_command for_each_space)
{
	int spaces = monitor_map(slot->monitor, "spaces");
	uint64_t next;

	__atomic_store_n(&slot_state(slot)->live, false, __ATOMIC_SEQ_CST);
	driver_programs_command(programs, DMG_RULES_FORGET_TAGS, slot->number);
	for (int err = bpf_map_get_next_key(spaces, NULL, &next); !err;) {
		uint64_t space = next;

		err = bpf_map_get_next_key(spaces, &space, &next);
		if (DMG_SPACE_PROFILE(space) == slot->number)
			driver_programs_command(programs, for_each_space, space);
	}
}

static void go_live(const struct profile_slot *slot)
{
	probes_of(slot)->losses_handled = count_losses(instance_of(slot), slot->number);
	__atomic_store_n(&slot_state(slot)->live, true, __ATOMIC_SEQ_CST);
}

uint64_t slot_reset(struct profile_slot *slot)
{
	uint64_t handled = probes_of(slot)->losses_handled;

	forget(slot, instance_of(slot), DMG_RULES_EMPTY_SPACE);
	go_live(slot);
	return probes_of(slot)->losses_handled > handled ?
		       probes_of(slot)->losses_handled - handled :
		       0;
}

/* Also zeroes the counters, which an earlier profile in this slot may have left. */
static int store_rule(const struct profile_slot *slot, unsigned int rule)
{
	_Static_assert(sizeof(struct dmg_rule_counter) == sizeof(struct dmg_probe_runs),
		       "one blank");
	uint32_t index = index_of(slot, rule);
	auto_free struct dmg_rule_counter *blank =
		calloc(monitor_settings(slot->monitor)->cpus, sizeof(*blank));
	int err = blank ? bpf_map_update_elem(monitor_map(slot->monitor, "rule_counters"), &index,
					      blank, 0) :
			  -ENOMEM;

	for (int moment = 0; !err && moment < DMG_MOMENT_COUNT; moment++) {
		uint32_t probe = probe_of(slot, rule, moment);

		err = bpf_map_update_elem(monitor_map(slot->monitor, "probe_runs"), &probe, blank,
					  0);
	}
	return err   ?:
		       bpf_map_update_elem(monitor_map(slot->monitor, "rules"), &index,
					   &slot->rules.all[rule].compiled, 0);
}

/*
 * Tries MODULE:NAME first, since a plain name that is ambiguous is refused. Older kernels accept
 * only the plain name.
 */
static int attach_probe(struct profile_slot *slot, unsigned int rule, const char *whole_name,
			enum dmg_moment moment)
{
	uint64_t cookie = probe_of(slot, rule, moment) | slot_state(slot)->epoch
								 << DMG_PROBE_EPOCH_SHIFT;
	int err = probe_attach(instance_of(slot), "driver_probe", whole_name, cookie);

	if (err != -ENOENT)
		return err;
	return probe_attach(instance_of(slot), "driver_probe", slot->rules.all[rule].function,
			    cookie);
}

static void gate_rule(struct profile_slot *slot, unsigned int rule, const char *whole_name)
{
	int err = gate_add_driver_function(index_of(slot, rule), slot->rules.all[rule].refusal,
					   whole_name);

	pinned_slot(slot)->gated[rule] = !err;
	if (err)
		error_set(
			&pinned_slot(slot)->ungated,
			"the gate cannot intercept %s (%s), as when it is livepatched or built without ftrace, so its holders are only contained",
			whole_name, strerror(-err));
}

/*
 * A profile that only reports is gated too, so that it can begin to enforce without a gap.
 *
 * Whatever is attached last runs first. The kretprobe must be armed before the gate skips the call.
 * The entry probe must run before the kretprobe replaces the return address, which hides the
 * caller.
 */
static int attach_rule(struct profile_slot *slot, unsigned int rule, const char *whole_name)
{
	const struct dmg_rule *compiled = &slot->rules.all[rule].compiled;
	bool *gated = &pinned_slot(slot)->gated[rule];
	bool wants_gate = monitor_settings(slot->monitor)->mode == DMG_MODE_BLOCK &&
			  rule_can_be_refused(&slot->rules.all[rule]);
	int err = store_rule(slot, rule);

	*gated &= wants_gate;
	if (!err && wants_gate && !*gated)
		gate_rule(slot, rule, whole_name);
	if (!err && compiled->returns)
		err = attach_probe(slot, rule, whole_name, DMG_AT_EXIT);
	if (!err && !*gated)
		err = attach_probe(slot, rule, whole_name, DMG_AT_ENTRY);
	return err;
}

static int attach_rules(struct profile_slot *slot, struct error *error)
{
	const char *module = slot->profile->module;
	bool is_loadable = module && !module_is_built_in(module);

	pinned_slot(slot)->ungated.text[0] = '\0';
	for (unsigned int rule = 0; rule < slot->rules.count; rule++) {
		char name[2 * IDENTIFIER_TEXT];

		snprintf(name, sizeof(name), "%s%s%s", is_loadable ? module_name(module).text : "",
			 is_loadable ? ":" : "", slot->rules.all[rule].function);

		int err = attach_rule(slot, rule, name);

		if (err)
			return error_set(error, "the kernel refuses a kprobe on %s (%s)", name,
					 strerror(-err));
	}
	probes_of(slot)->rules = slot->rules.count;
	return 0;
}

static uint64_t digest_of(const struct profile_slot *slot)
{
	uint64_t hash = hash_text(FNV_SEED + slot->profile->flags, slot->profile->module ?: "");

	for (unsigned int i = 0; i < slot->rules.count; i++) {
		const struct rule *rule = &slot->rules.all[i];
		const unsigned char *code = (const unsigned char *)&rule->compiled;

		hash = hash_text(hash + rule->refusal, rule->function);
		for (size_t at = 0; at < sizeof(rule->compiled); at++)
			hash = dmg_hash_byte(hash, code[at]);
	}
	return hash;
}

/*
 * Writes the pinned_slot first and its digest last. If the daemon dies in between, the next one
 * finds a wrong digest and clears the slot.
 */
int slot_attach(struct profile_slot *slot, struct error *error)
{
	struct dmg_profile_state *state = slot_state(slot);
	struct pinned_slot *pinned = pinned_slot(slot);

	*pinned = (struct pinned_slot){ .epoch = state->epoch + 1, .load_id = slot->load_id };
	snprintf(pinned->name, sizeof(pinned->name), "%s", slot->profile->name);
	for (unsigned int i = 0; i < slot->rules.count; i++)
		if (rule_can_be_refused(&slot->rules.all[i]))
			pinned->refusable[i] = hash_text(FNV_SEED, slot->rules.all[i].function);
	*state = (struct dmg_profile_state){
		.flags = slot->flags,
		.epoch = pinned->epoch,
		.name = rule_name(slot->monitor, slot->profile->name),
		.module = rule_name(slot->monitor, slot->profile->module ?: ""),
	};
	*probes_of(slot) = (struct dmg_profile_probes){ .epoch = pinned->epoch };

	int err = attach_rules(slot, error);

	if (err) {
		slot_clear(slot->monitor, slot->number, NULL);
		return err;
	}
	go_live(slot);
	pinned->digest = digest_of(slot);
	return 0;
}

static bool has_its_probes(const struct profile_slot *slot, const struct instance *instance)
{
	for (unsigned int rule = 0; rule < slot->rules.count; rule++)
		if ((slot->rules.all[rule].compiled.returns &&
		     !probe_is_attached(instance, probe_of(slot, rule, DMG_AT_EXIT))) ||
		    (!pinned_slot(slot)->gated[rule] &&
		     !probe_is_attached(instance, probe_of(slot, rule, DMG_AT_ENTRY))))
			return false;
	return true;
}

static bool has_missed_events(const struct instance *instance, unsigned int number)
{
	size_t bytes;
	struct dmg_own_state *own = instance_map_memory(instance, OWN_STATE_MAP, &bytes);
	bool missed = !own || count_losses(instance, number) > own->profiles[number].losses_handled;

	if (own)
		munmap(own, bytes);
	return missed;
}

bool slot_resume(struct profile_slot *slot, const struct instance *previous)
{
	const struct pinned_slot *pinned = pinned_slot(slot);
	struct error error;

	if (pinned->load_id != slot->load_id || pinned->digest != digest_of(slot) ||
	    pinned->epoch != slot_state(slot)->epoch || !slot_state(slot)->live ||
	    !has_its_probes(slot, previous ?: instance_of(slot)))
		return false;
	__atomic_store_n(&slot_state(slot)->flags, slot->flags, __ATOMIC_SEQ_CST);
	if (!previous)
		return true;
	/* Ignore the new probes' misses until all are attached. The old ones cover that time. */
	*probes_of(slot) =
		(struct dmg_profile_probes){ .epoch = pinned->epoch, .losses_handled = UINT64_MAX };
	if (attach_rules(slot, &error))
		return false;
	go_live(slot);
	return !has_missed_events(previous, slot->number);
}

void slot_clear(struct monitor *monitor, unsigned int number, const struct instance *previous)
{
	const struct profile_slot *slot =
		&(struct profile_slot){ .monitor = monitor, .number = number };

	__atomic_store_n(&slot_state(slot)->live, false, __ATOMIC_SEQ_CST);
	__atomic_add_fetch(&slot_state(slot)->epoch, 1, __ATOMIC_SEQ_CST);
	__atomic_store_n(&probes_of(slot)->rules, 0, __ATOMIC_SEQ_CST);
	for (unsigned int rule = 0; rule < DMG_PROFILE_RULES; rule++) {
		if (pinned_slot(slot)->gated[rule])
			gate_remove_driver_function(index_of(slot, rule));
		for (int moment = DMG_MOMENT_COUNT; moment--;) {
			/* The kernel frees a probe's counters with it, so forget their address. */
			monitor_own_state(monitor)->probes[probe_of(slot, rule, moment)].hits = 0;
			probe_detach(instance_of(slot), probe_of(slot, rule, moment));
		}
	}
	forget(slot, previous ?: instance_of(slot), DMG_RULES_FORGET_SPACE);
	*pinned_slot(slot) = (struct pinned_slot){};
}

struct dmg_rule_counter slot_counter(const struct profile_slot *slot, unsigned int rule)
{
	uint32_t cpus = monitor_settings(slot->monitor)->cpus;
	auto_free struct dmg_rule_counter *counters = calloc(cpus, sizeof(*counters));
	struct dmg_rule_counter total = {};
	uint32_t index = index_of(slot, rule);

	if (!counters ||
	    bpf_map_lookup_elem(monitor_map(slot->monitor, "rule_counters"), &index, counters))
		return total;
	for (uint32_t cpu = 0; cpu < cpus; cpu++) {
		total.calls += counters[cpu].calls;
		total.pages += counters[cpu].pages;
	}
	return total;
}
