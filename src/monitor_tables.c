// SPDX-License-Identifier: GPL-2.0
/* Sizes the monitor's tables for this machine, and fills them. */
#include "monitor_internal.h"

#include <string.h>
#include <sys/random.h>

#include "calibrate.h"
#include "log.h"
#include "util.h"

#define LEAST_CHUNKS	  (1U << 14)
#define MOST_SPACES	  (1U << 14)
#define LEAST_LATE_BLOCKS (1U << 13)
#define HISTORY_PAGES	  (1U << 16)
#define HISTORY_STACKS	  (1U << 13)
#define PAGES_PER_COMMAND (1U << 16)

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

int monitor_configure(struct monitor *monitor, const struct kernel *kernel,
		      const struct policy *policy, enum dmg_mode mode)
{
	struct dmg_settings *settings = (struct dmg_settings *)&monitor->bpf->rodata->settings;
	int error = read_ram(&monitor->ram);

	if (error)
		return error;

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
		.history = policy->history,
		.kernel_has_btf = !kernel->btf_path,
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
	bpf_map__set_max_entries(monitor->bpf->maps.histories, policy->history ? HISTORY_PAGES : 1);
	if (policy->history)
		bpf_map__set_max_entries(monitor->bpf->maps.stacks, HISTORY_STACKS);
	driver_programs_leave_out(monitor->bpf);
	hooks_aim(&monitor->hooks, monitor->bpf->obj, settings);

	struct bpf_program *program;

	bpf_object__for_each_program(program, monitor->bpf->obj)
		if (bpf_program__expected_attach_type(program) == BPF_TRACE_ITER)
			bpf_program__set_autoload(program, settings->kernel_has_btf);
	return calibrate(kernel, &monitor->ram, &settings->layout);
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

	if (!bpf_program__autoload(program))
		return 0;
	monitor->iterators[iterator] = bpf_program__attach_iter(program, map ? &options : NULL);
	return monitor->iterators[iterator] ? 0 : -errno;
}

int monitor_prepare(struct monitor *monitor)
{
	const struct dmguard_bpf *bpf = monitor->bpf;
	int error = monitor_command(monitor, DMG_COMMAND_INTRODUCE, 0, 0);

	for (int i = 0; !error && i < DMG_MAX_SPANS; i++)
		error = exclude_holes(monitor, &monitor_settings(monitor)->spans[i]);
	for (int id = 0; !error && id < DMG_HOOK_COUNT; id++)
		if (monitor->hooks.plan.all[id].state == HOOK_CHOSEN &&
		    monitor->hooks.plan.all[id].way != WAY_KPROBE &&
		    hook_specs[id].group != GROUP_CORE)
			error = monitor_command(
				monitor, DMG_COMMAND_WATCH_PROGRAM, id,
				bpf_program__fd(monitor->hooks.attachments[id].program));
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
