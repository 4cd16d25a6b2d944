// SPDX-License-Identifier: GPL-2.0
#include "monitor_internal.h"

#include <bpf/bpf.h>

#include "iterate.h"
#include "util.h"

/* The kernel's header on a hash element, and one of its buckets. */
#define HASH_ELEMENT_BYTES 48
#define HASH_BUCKET_BYTES  16

/* Each function of a program also gets a page, and a record of about this size. */
#define FUNCTION_BYTES 2048

struct dmg_state *monitor_state(const struct monitor *monitor)
{
	return &monitor->bpf->bss->state;
}

const struct dmg_settings *monitor_settings(const struct monitor *monitor)
{
	return (const struct dmg_settings *)&monitor->bpf->rodata->settings;
}

const struct hook_plan *monitor_hooks(const struct monitor *monitor)
{
	return &monitor->hooks.plan;
}

int monitor_map(const struct monitor *monitor, const char *name)
{
	return bpf_object__find_map_fd_by_name(monitor->bpf->obj, name);
}

uint64_t monitor_counter(const struct monitor *monitor, enum dmg_counter counter)
{
	uint32_t cpus = monitor_settings(monitor)->cpus;
	auto_free uint64_t *values = calloc(cpus, sizeof(*values));
	uint32_t key = counter;
	uint64_t total = 0;

	if (!values || bpf_map_lookup_elem(bpf_map__fd(monitor->bpf->maps.counters), &key, values))
		return 0;
	for (uint32_t cpu = 0; cpu < cpus; cpu++)
		total += values[cpu];
	return total;
}

/* Returns the control program's result, or a negative errno. */
static int run_control(const struct monitor *monitor, enum dmg_command command, uint64_t first,
		       uint64_t second)
{
	return program_run(monitor->bpf->progs.control, command, first, second);
}

uint64_t monitor_missed_events(const struct monitor *monitor, enum dmg_hook hook)
{
	/* A skipped copy of the core leaves the call to the next one. */
	if (hook_specs[hook].group == GROUP_CORE)
		return hook == DMG_HOOK_CORE_FIRST ? monitor_state(monitor)->unanswered_calls : 0;
	if (monitor->hooks.plan.all[hook].way == WAY_KPROBE) {
		int losses = run_control(monitor, DMG_COMMAND_COUNT_LOSSES, hook, 0);

		return losses > 0 ? losses : 0;
	}

	uint64_t skips = hook_skips(&monitor->hooks, hook);
	uint64_t rescued =
		__atomic_load_n(&monitor_state(monitor)->rescued[hook], __ATOMIC_ACQUIRE);

	return skips > rescued ? skips - rescued : 0;
}

static uint64_t map_bytes(const struct monitor *monitor, const struct bpf_map *map)
{
	const struct dmg_state *state = monitor_state(monitor);
	uint64_t entries = bpf_map__max_entries(map);
	uint64_t value = bpf_map__value_size(map);
	uint64_t element = HASH_ELEMENT_BYTES + bpf_map__key_size(map) + value;
	uint64_t buckets = power_of_two_from(entries) * HASH_BUCKET_BYTES;

	if (map == monitor->bpf->maps.chunks)
		return buckets + state->chunks * power_of_two_from(element);
	if (map == monitor->bpf->maps.spaces)
		return buckets + state->spaces * power_of_two_from(element);
	if (map == monitor->bpf->maps.late_words)
		return buckets + state->late_blocks * power_of_two_from(element);
	switch (bpf_map__type(map)) {
	case BPF_MAP_TYPE_RINGBUF:
		return entries;
	case BPF_MAP_TYPE_ARRAY:
		return entries * value;
	case BPF_MAP_TYPE_PERCPU_ARRAY:
		return entries * value * monitor_settings(monitor)->cpus;
	default:
		return buckets + entries * element;
	}
}

static uint64_t object_bytes(const struct monitor *monitor, const struct dmguard_bpf *bpf)
{
	struct bpf_program *program;
	struct bpf_map *map;
	uint64_t total = 0;

	if (!bpf)
		return 0;
	bpf_object__for_each_map(map, bpf->obj)
		if (driver_programs_own(map) == (bpf == monitor->driver_bpf))
			total += map_bytes(monitor, map);
	bpf_object__for_each_program(program, bpf->obj) {
		struct bpf_prog_info info = program_info(bpf_program__fd(program));

		total += info.jited_prog_len + info.xlated_prog_len +
			 (uint64_t)info.nr_jited_ksyms * (getpagesize() + FUNCTION_BYTES);
	}
	return total;
}

uint64_t monitor_kernel_bytes(const struct monitor *monitor)
{
	return object_bytes(monitor, monitor->bpf) + object_bytes(monitor, monitor->driver_bpf);
}

void monitor_describe_programs(const struct monitor *monitor, json_object *verified)
{
	const struct dmguard_bpf *loads[] = { monitor->bpf, monitor->driver_bpf };
	struct bpf_program *program;

	for (size_t i = 0; i < ARRAY_SIZE(loads) && loads[i]; i++)
		bpf_object__for_each_program(program, loads[i]->obj)
			if (bpf_program__autoload(program))
				json_set_number(
					verified, bpf_program__name(program),
					program_info(bpf_program__fd(program)).verified_insns);
}

int monitor_command(const struct monitor *monitor, enum dmg_command command, uint64_t first,
		    uint64_t second)
{
	int result = run_control(monitor, command, first, second);

	return result > 0 ? -EINVAL : result;
}

int monitor_iterate(struct monitor *monitor, enum monitor_iterator iterator, void **output,
		    size_t *size)
{
	bool walks_areas = iterator == ITERATE_ADOPT || iterator == ITERATE_SEARCH;

	/* Only a kernel with BTF of its own has iterators, and their absence is reported once. */
	if (!monitor->iterators[iterator])
		return 0;

	int error = iterate(bpf_link__fd(monitor->iterators[iterator]), walks_areas, output, size);

	monitor->failed_walks += error && walks_areas;
	return error;
}

uint64_t monitor_failed_walks(const struct monitor *monitor)
{
	return monitor->failed_walks;
}

/* The gate goes while the records are still right. They turn wrong as the other hooks go. */
void monitor_detach(struct monitor *monitor)
{
	hook_detach(&monitor->hooks, DMG_HOOK_GATE);
	if (monitor->bpf)
		__atomic_store_n(&monitor_state(monitor)->live, false, __ATOMIC_SEQ_CST);
	for (int id = 0; id < DMG_HOOK_COUNT; id++)
		hook_detach(&monitor->hooks, id);
}

void monitor_free(struct monitor *monitor)
{
	if (!monitor)
		return;
	monitor_detach(monitor);
	for (int i = 0; i < ITERATOR_COUNT; i++)
		bpf_link__destroy(monitor->iterators[i]);
	for (size_t i = 0; i < ARRAY_SIZE(monitor->module_links); i++)
		bpf_link__destroy(monitor->module_links[i]);
	dmguard_bpf__destroy(monitor->driver_bpf);
	dmguard_bpf__destroy(monitor->bpf);
	close_descriptor(&monitor->excerpt);
	free(monitor);
}
