// SPDX-License-Identifier: GPL-2.0
#include "monitor.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <string.h>
#include <sys/random.h>

#include "calibrate.h"
#include "dmguard.skel.h"
#include "iterate.h"
#include "log.h"
#include "mode_check.h"
#include "util.h"

#define LEAST_CHUNKS	  (1U << 15)
#define MOST_SPACES	  (1U << 14)
#define LEAST_LATE_BLOCKS (1U << 13)
#define PAGES_PER_COMMAND (1U << 16)

/* The kernel's header on a hash element, and one of its buckets. */
#define HASH_ELEMENT_BYTES 48
#define HASH_BUCKET_BYTES  16

/* Each function of a program also gets a page, and a record of about this size. */
#define FUNCTION_BYTES 2048

struct monitor {
	struct dmguard_bpf *bpf;
	struct hooks hooks;
	struct bpf_link *iterators[ITERATOR_COUNT];
	struct ram ram;
	uint64_t failed_walks;
};

struct dmg_state *monitor_state(const struct monitor *monitor)
{
	return &monitor->bpf->bss->state;
}

const struct dmg_settings *monitor_settings(const struct monitor *monitor)
{
	return (const struct dmg_settings *)&monitor->bpf->rodata->settings;
}

const struct hooks *monitor_hooks(const struct monitor *monitor)
{
	return &monitor->hooks;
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

uint64_t monitor_missed_events(const struct monitor *monitor, enum dmg_hook hook)
{
	/* A skipped copy of the core leaves the call to the next one. */
	if (hook_specs[hook].group == GROUP_CORE)
		return hook == DMG_HOOK_CORE_THIRD ? monitor_state(monitor)->unanswered_calls : 0;

	uint64_t skips = hook_skips(&monitor->hooks.all[hook]);
	uint64_t rescued =
		__atomic_load_n(&monitor_state(monitor)->rescued[hook], __ATOMIC_ACQUIRE);

	return skips > rescued ? skips - rescued : 0;
}

static uint64_t power_of_two_from(uint64_t number)
{
	return number <= 1 ? 1 : 1ULL << (64 - __builtin_clzll(number - 1));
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

uint64_t monitor_kernel_bytes(const struct monitor *monitor)
{
	struct bpf_program *program;
	struct bpf_map *map;
	uint64_t total = 0;

	bpf_object__for_each_map(map, monitor->bpf->obj)
		total += map_bytes(monitor, map);
	bpf_object__for_each_program(program, monitor->bpf->obj) {
		struct bpf_prog_info info = {};
		__u32 size = sizeof(info);

		if (!bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size))
			total += info.jited_prog_len + info.xlated_prog_len +
				 (uint64_t)info.nr_jited_ksyms * (getpagesize() + FUNCTION_BYTES);
	}
	return total;
}

int monitor_command(const struct monitor *monitor, enum dmg_command command, uint64_t first,
		    uint64_t second)
{
	uint64_t arguments[] = { command, first, second };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));
	int error = bpf_prog_test_run_opts(bpf_program__fd(monitor->bpf->progs.control), &run);

	return error ?: run.retval ? -EINVAL : 0;
}

int monitor_iterate(struct monitor *monitor, enum monitor_iterator iterator, void **output,
		    size_t *size)
{
	bool walks_areas = iterator == ITERATE_ADOPT || iterator == ITERATE_SEARCH;
	int error = iterate(bpf_link__fd(monitor->iterators[iterator]), walks_areas, output, size);

	monitor->failed_walks += error && walks_areas;
	return error;
}

uint64_t monitor_failed_walks(const struct monitor *monitor)
{
	return monitor->failed_walks;
}

static int read_ram(struct ram *ram)
{
	auto_fclose FILE *iomem = fopen("/proc/iomem", "re");
	int error = iomem ? ram_read(iomem, __builtin_ctz(getpagesize()), ram) : -ENOENT;

	if (error)
		return fail(
			error,
			"cannot learn where RAM is from /proc/iomem (%s): run dmguardd as root on the host",
			strerror(-error));
	return 0;
}

/* Only the buckets of a table are there from the start: at most two bytes per page of RAM. */
static uint64_t chunk_capacity(const struct policy *policy, const struct ram *ram)
{
	if (policy->mapped_pages)
		return (policy->mapped_pages + DMG_CHUNK_PAGES - 1) / DMG_CHUNK_PAGES + 2;

	uint64_t chunks = power_of_two_from(ram->pages / DMG_CHUNK_PAGES * 9 / 10);

	return chunks > LEAST_CHUNKS ? chunks : LEAST_CHUNKS;
}

static int configure(struct monitor *monitor, const struct btf *kernel, const struct policy *policy,
		     enum dmg_mode mode)
{
	struct dmg_settings *settings = (struct dmg_settings *)&monitor->bpf->rodata->settings;
	uint64_t capacity = chunk_capacity(policy, &monitor->ram);
	uint64_t late_blocks = monitor->ram.pages / 512;
	int cpus = libbpf_num_possible_cpus();

	if (cpus < 0)
		return fail(cpus, "cannot count the CPUs: mount /sys");
	*settings = (struct dmg_settings){
		.chunk_capacity = capacity,
		.space_cost = (capacity + MOST_SPACES - 1) / MOST_SPACES,
		.quarantine_limit = policy->quarantine_pages,
		.kills_per_minute = policy->kills_per_minute,
		.alert_burst = policy->alert_burst,
		.alerts_per_minute = policy->alerts_per_minute,
		.cpus = cpus,
		.mode = mode,
	};
	/* A secret seed keeps a process from choosing addresses whose keys collide. */
	if (getrandom(&settings->seed, sizeof(settings->seed), GRND_INSECURE) < 0 ||
	    getrandom(&settings->call_secret, sizeof(settings->call_secret), GRND_INSECURE) < 0)
		return fail(-EIO, "cannot get random bytes: %s", strerror(errno));

	bpf_map__set_max_entries(monitor->bpf->maps.page_words,
				 ram_plan_spans(&monitor->ram, settings->spans));
	bpf_map__set_max_entries(monitor->bpf->maps.late_words,
				 late_blocks > LEAST_LATE_BLOCKS ? late_blocks : LEAST_LATE_BLOCKS);
	bpf_map__set_max_entries(monitor->bpf->maps.chunks, capacity);
	bpf_map__set_max_entries(monitor->bpf->maps.spaces, MOST_SPACES);
	hooks_choose(&monitor->hooks, monitor->bpf->obj, kernel, mode);
	return calibrate(kernel, &monitor->ram, &settings->layout);
}

static int load(struct monitor *monitor, const struct policy *policy, enum dmg_mode mode)
{
	struct btf *kernel = btf__load_vmlinux_btf();

	if (!kernel)
		return fail(
			-EINVAL,
			"cannot read the kernel's BTF: rebuild dmguard with a libbpf as new as the kernel");
	monitor->bpf = dmguard_bpf__open();

	int error = monitor->bpf ? configure(monitor, kernel, policy, mode) :
				   fail(-ENOMEM, "out of memory");

	btf__free(kernel);
	if (error)
		return error;
	error = dmguard_bpf__load(monitor->bpf);
	if (error)
		return fail(
			error,
			"the kernel refused the monitor's BPF programs (%s): it needs Linux 6.1 or later with CONFIG_FUNCTION_TRACER and CONFIG_KALLSYMS_ALL, and --verbose shows the details",
			strerror(-error));
	return 0;
}

static int exclude_holes(const struct monitor *monitor, const struct dmg_span *span)
{
	struct frame_range hole = {};
	int error = 0;

	while (!error) {
		hole = ram_next_hole(&monitor->ram, span, hole.end);
		if (hole.start == hole.end)
			break;
		if (hole.end - hole.start > PAGES_PER_COMMAND)
			hole.end = hole.start + PAGES_PER_COMMAND;
		error = monitor_command(monitor, DMG_COMMAND_EXCLUDE, hole.start,
					hole.end - hole.start);
	}
	return error;
}

static int open_iterator(struct monitor *monitor, enum monitor_iterator iterator,
			 const struct bpf_program *program, const struct bpf_map *map)
{
	union bpf_iter_link_info target = { .map.map_fd = map ? bpf_map__fd(map) : 0 };
	LIBBPF_OPTS(bpf_iter_attach_opts, options, .link_info = &target,
		    .link_info_len = sizeof(target));

	monitor->iterators[iterator] = bpf_program__attach_iter(program, map ? &options : NULL);
	return monitor->iterators[iterator] ? 0 : -errno;
}

static int prepare(struct monitor *monitor)
{
	const struct dmguard_bpf *bpf = monitor->bpf;
	int error = monitor_command(monitor, DMG_COMMAND_INTRODUCE, 0, 0);

	for (int i = 0; !error && i < DMG_MAX_SPANS; i++)
		error = exclude_holes(monitor, &monitor_settings(monitor)->spans[i]);
	for (int id = 0; !error && id < DMG_HOOK_COUNT; id++)
		if (monitor->hooks.all[id].state == HOOK_CHOSEN &&
		    hook_specs[id].group != GROUP_CORE)
			error = monitor_command(monitor, DMG_COMMAND_WATCH_PROGRAM, id,
						bpf_program__fd(monitor->hooks.all[id].program));
	error = error ?: open_iterator(monitor, ITERATE_ADOPT, bpf->progs.adopt_mappings, NULL);
	error = error ?:
			open_iterator(monitor, ITERATE_REVIEW, bpf->progs.review_records,
				      bpf->maps.chunks);
	error = error ?:
			open_iterator(monitor, ITERATE_REVIEW_RESERVE, bpf->progs.review_records,
				      bpf->maps.reserve_chunks);
	error = error ?: open_iterator(monitor, ITERATE_SEARCH, bpf->progs.search_holders, NULL);
	error = error ?: open_iterator(monitor, ITERATE_CONVICTS, bpf->progs.list_convicts, NULL);
	return error ? fail(error, "cannot set up the monitor's tables: %s", strerror(-error)) : 0;
}

static int go_live(struct monitor *monitor, enum dmg_mode mode, struct obstacle *obstacle)
{
	hooks_attach(&monitor->hooks);

	const struct hook *gap = hooks_vital_gap(&monitor->hooks, GROUP_CORE) ?:
					 hooks_vital_gap(&monitor->hooks, GROUP_PAGES);

	if (!gap && hooks_vital_gap(&monitor->hooks, GROUP_IOMMU))
		gap = hooks_vital_gap(&monitor->hooks, GROUP_CPU);
	if (gap)
		return fail(
			-ENOTSUP,
			"cannot attach to %s (%s): dmguardd needs function tracing, so set kernel.ftrace_enabled=1 on a kernel with CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS",
			gap->function, gap->error ? strerror(-gap->error) : "no such function");
	if (monitor_command(monitor, DMG_COMMAND_CALL_CORE, 0, 0))
		return fail(
			-ENOTSUP,
			"function tracing attaches but does not fire: check that kernel.ftrace_enabled is 1, and the kernel log for a failure of ftrace");

	int error = mode_check_attached(mode, &monitor->hooks, monitor_state(monitor), obstacle);

	if (error)
		return error;
	__atomic_store_n(&monitor_state(monitor)->live, true, __ATOMIC_SEQ_CST);
	/* A failure is lost coverage, and the walk is tried again later. */
	if (!hooks_vital_gap(&monitor->hooks, GROUP_CPU))
		monitor_iterate(monitor, ITERATE_ADOPT, NULL, NULL);
	return 0;
}

int monitor_start(struct monitor **result, const struct policy *policy, enum dmg_mode mode,
		  struct obstacle *obstacle)
{
	struct monitor *monitor = calloc(1, sizeof(*monitor));

	obstacle->text[0] = '\0';
	if (!monitor)
		return fail(-ENOMEM, "out of memory");

	int error = mode_check_early(mode, obstacle);

	error = error ?: read_ram(&monitor->ram);
	error = error ?: load(monitor, policy, mode);
	error = error ?: prepare(monitor);
	error = error ?: go_live(monitor, mode, obstacle);
	if (error)
		monitor_free(monitor);
	else
		*result = monitor;
	return error;
}

/* The gate goes while the records are still right. They turn wrong as the other hooks go. */
void monitor_detach(struct monitor *monitor)
{
	hook_detach(&monitor->hooks.all[DMG_HOOK_GATE]);
	if (monitor->bpf)
		__atomic_store_n(&monitor_state(monitor)->live, false, __ATOMIC_SEQ_CST);
	for (int id = 0; id < DMG_HOOK_COUNT; id++)
		hook_detach(&monitor->hooks.all[id]);
}

void monitor_free(struct monitor *monitor)
{
	if (!monitor)
		return;
	monitor_detach(monitor);
	for (int i = 0; i < ITERATOR_COUNT; i++)
		bpf_link__destroy(monitor->iterators[i]);
	dmguard_bpf__destroy(monitor->bpf);
	free(monitor);
}
