// SPDX-License-Identifier: GPL-2.0
/* Sizes the monitor's BPF maps for this machine, and fills them. */
#include "monitor/monitor_internal.h"

#include <bpf/btf.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#include "base/text.h"
#include "base/util.h"
#include "kernel/bpf_info.h"
#include "kernel/calibrate.h"

#define MIN_CHUNKS	  (1U << 14)
#define MAX_SPACES	  (1U << 14)
#define CHUNKS_PER_SPACE  4
#define MIN_LATE_BLOCKS	  (1U << 13)
#define LISTS_PER_CPU	  (2 * LRU_BATCH) /* an LRU map evicts early once each has a batch */
#define HISTORY_PAGES	  (1U << 16)
#define HISTORY_STACKS	  (1U << 13)
#define LARGE_FROM	  (12ULL << 30) /* of RAM, from which the budget has room for larger tables */
#define PAGES_PER_COMMAND (1U << 16)

/* The CPUs together leave at most this part of the table uncharged, and each at most its batches.
 */
#define UNCHARGED_PART	 32
#define MAX_BATCH	 32 /* or what SPACES_PER_BATCH cost */
#define SPACES_PER_BATCH 4

#define POLICY_FUNCTIONS \
	"apply_policy_rules find_policy_rule holder_of match_cgroup match_frame match_module match_task"

int monitor_read_ram(struct ram *ram, struct error *error)
{
	auto_fclose FILE *iomem = fopen("/proc/iomem", "re");
	int err = iomem ? ram_read(iomem, __builtin_ctz(getpagesize()), ram) : -ENOENT;

	if (err)
		return error_set(
			error,
			"cannot learn where RAM is from /proc/iomem (%s): run dmguardd as root on the host",
			strerror(-err));
	return 0;
}

/* Only the hash buckets are allocated up front: at most two bytes per page of RAM. */
static uint64_t chunk_capacity(const struct policy *policy, const struct ram *ram)
{
	if (policy->mapped_pages)
		return (policy->mapped_pages + DMG_CHUNK_PAGES - 1) / DMG_CHUNK_PAGES + 2;

	uint64_t chunks = power_of_two_from(ram->pages / DMG_CHUNK_PAGES * 9 / 10);

	return chunks > MIN_CHUNKS ? chunks : MIN_CHUNKS;
}

/* These maps belong to one instance: they serve its own probes, or hold its constants. */
static bool is_unshared(const char *map)
{
	return text_has_word(OWN_STATE_MAP " probed_core probe_runs open_calls", " ", map) ||
	       driver_programs_own(map) || !strncmp(map, "rodata", strlen("rodata"));
}

/* These maps have one entry until they are needed. Kill entries outlast a spell of audit mode. */
static bool is_resized(const char *map, const struct instance *previous,
		       const struct dmg_settings *settings)
{
	if (!strcmp(map, "histories"))
		return settings->history != previous->metadata->settings.history;
	return !strcmp(map, "kill_entries") && settings->mode != DMG_MODE_AUDIT &&
	       map_info(instance_get(previous, PART_MAP, map)).max_entries == 1;
}

static int share_maps(struct dmguard_bpf *bpf, const struct instance *previous,
		      const struct dmg_settings *settings, struct error *error)
{
	struct bpf_map *map;
	char name[32];
	int err = 0;

	bpf_object__for_each_map(map, bpf->obj)
		if (!err && !is_unshared(loader_map_name(map, name)) &&
		    !is_resized(name, previous, settings))
			err = loader_share(map, previous);
	return err ? error_set(error, "cannot take over the monitor's tables: %s", strerror(-err)) :
		     0;
}

static int random_u64(__u64 *value, struct error *error)
{
	if (getrandom(value, sizeof(*value), GRND_INSECURE) < 0)
		return error_set(error, "cannot get random bytes: %s", strerror(errno));
	return 0;
}

/* Without room for each CPU's batch and one more, taking a batch evicts even the newest entry. */
static void make_room_for_lru_batches(struct dmguard_bpf *bpf, uint32_t cpus)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, bpf->obj)
		if (bpf_map__type(map) == BPF_MAP_TYPE_LRU_HASH && bpf_map__max_entries(map) > 1)
			bpf_map__set_max_entries(
				map, MAX(bpf_map__max_entries(map), LRU_BATCH * (cpus + 1)));
}

static void divide_entries(struct bpf_map *map, uint32_t divisor)
{
	bpf_map__set_max_entries(map, MAX(bpf_map__max_entries(map) / divisor, 1));
}

/* These are allocated whole at the start, and a smaller machine has less to put in them. */
static void size_fixed_tables(struct dmguard_bpf *bpf, bool is_large)
{
	if (is_large) {
		bpf_map__set_max_entries(bpf->maps.events,
					 2 * bpf_map__max_entries(bpf->maps.events));
		return;
	}
	divide_entries(bpf->maps.domains, 4);
	divide_entries(bpf->maps.map_calls, 2);
	divide_entries(bpf->maps.suspect_frees, 2);
	divide_entries(bpf->maps.kill_entries, 2);
	divide_entries(bpf->maps.folds, 2);
	divide_entries(bpf->maps.rates, 2);
}

static int size_maps(struct pinned_metadata *metadata, struct dmguard_bpf *bpf,
		     const struct kernel *kernel, const struct policy *policy, struct error *error)
{
	struct dmg_settings *settings = &metadata->settings;
	int cpus = libbpf_num_possible_cpus();
	struct ram ram = {};
	int err = monitor_read_ram(&ram, error);

	if (err)
		return err;
	if (cpus < 0)
		return error_set(error, "cannot count the CPUs: mount /sys");

	uint64_t late_blocks = ram.pages / 512;

	settings->cpus = cpus;
	settings->chunk_capacity = chunk_capacity(policy, &ram);

	uint64_t spaces =
		MIN(MAX(settings->chunk_capacity, MIN_CHUNKS) / CHUNKS_PER_SPACE, MAX_SPACES);

	settings->space_cost = (settings->chunk_capacity + spaces - 1) / spaces;
	settings->chunk_batch =
		MIN(settings->chunk_capacity / UNCHARGED_PART / DMG_CHARGE_BATCHES / cpus,
		    MAX(MAX_BATCH, SPACES_PER_BATCH * settings->space_cost));
	bpf_map__set_max_entries(bpf->maps.page_metadata, ram_plan_spans(&ram, settings->spans));
	bpf_map__set_max_entries(bpf->maps.late_metadata,
				 late_blocks > MIN_LATE_BLOCKS ? late_blocks : MIN_LATE_BLOCKS);
	metadata->has_large_tables = ram.pages * getpagesize() >= LARGE_FROM;
	size_fixed_tables(bpf, metadata->has_large_tables);
	settings->last_call = bpf_map__max_entries(bpf->maps.map_calls) - 1;
	settings->last_domain = bpf_map__max_entries(bpf->maps.domains) - 1;
	bpf_map__set_max_entries(bpf->maps.chunks, settings->chunk_capacity);
	bpf_map__set_max_entries(bpf->maps.spaces, spaces);
	bpf_map__set_max_entries(bpf->maps.padded_lists, cpus * LISTS_PER_CPU);
	if (!kernel_scales_lru_batches(kernel))
		make_room_for_lru_batches(bpf, cpus);
	/* A secret seed keeps a process from choosing addresses whose keys collide. */
	err = random_u64(&settings->seed, error) ?:
		      random_u64((__u64 *)&metadata->header.event_prefix, error);
	return err ?: calibrate(kernel, &ram, &settings->layout, error);
}

static void inherit_metadata(struct pinned_metadata *metadata,
			     const struct pinned_metadata *previous)
{
	struct dmg_settings *settings = &metadata->settings;

	settings->layout = previous->settings.layout;
	memcpy(settings->spans, previous->settings.spans, sizeof(settings->spans));
	settings->seed = previous->settings.seed;
	settings->chunk_capacity = previous->settings.chunk_capacity;
	settings->space_cost = previous->settings.space_cost;
	settings->chunk_batch = previous->settings.chunk_batch;
	settings->cpus = previous->settings.cpus;
	settings->last_call = previous->settings.last_call;
	settings->last_domain = previous->settings.last_domain;
	metadata->has_large_tables = previous->has_large_tables;
	metadata->header.event_prefix = previous->header.event_prefix;
	memcpy(metadata->slots, previous->slots, sizeof(metadata->slots));
}

/*
 * Linux 6.1 verifies and keeps a global function even if nothing reaches it. A static one it drops.
 */
static void make_static(struct dmguard_bpf *bpf, const char *functions)
{
	struct btf *btf = bpf_object__btf(bpf->obj);

	for (uint32_t id = 1; id < btf__type_cnt(btf); id++) {
		struct btf_type *type = (struct btf_type *)btf__type_by_id(btf, id);

		if (btf_is_func(type) &&
		    text_has_word(functions, " ", btf__name_by_offset(btf, type->name_off)))
			type->info = BTF_KIND_FUNC << 24 | BTF_FUNC_STATIC;
	}
}

int monitor_configure(struct monitor *monitor, struct dmguard_bpf *bpf, const struct kernel *kernel,
		      const struct policy *policy, const struct instance *previous,
		      struct error *error)
{
	struct pinned_metadata *metadata = monitor->metadata;
	struct dmg_settings *settings = &metadata->settings;
	struct bpf_program *program;

	metadata->header = loader_identity();
	metadata->mapped_pages = policy->mapped_pages;
	settings->history = policy->history;
	settings->has_policy_rules = policy->mode_count || policy->exception_count;
	settings->kernel_has_btf = !kernel->btf_path;
	settings->tracepoints_preempt = kernel_preempts_tracepoints(kernel);
	bpf_map__set_max_entries(bpf->maps.histories, policy->history ? HISTORY_PAGES : 1);
	if (policy->history)
		bpf_map__set_max_entries(bpf->maps.stacks, HISTORY_STACKS);
	if (settings->mode == DMG_MODE_AUDIT)
		bpf_map__set_max_entries(bpf->maps.kill_entries, 1);
	if (previous) {
		inherit_metadata(metadata, previous->metadata);
		size_fixed_tables(bpf, metadata->has_large_tables); /* for those that are resized */
	}

	int err = previous ? share_maps(bpf, previous, settings, error) :
			     size_maps(metadata, bpf, kernel, policy, error);

	err = err ?: random_u64(&settings->call_secret, error);
	if (err)
		return err;
	if (!settings->has_policy_rules)
		make_static(bpf, POLICY_FUNCTIONS);
	hooks_aim(metadata, bpf->obj);
	bpf_program__set_autoload(bpf->progs.signal_kill_targets, settings->mode != DMG_MODE_AUDIT);
	bpf_object__for_each_program(program, bpf->obj)
		if (bpf_program__expected_attach_type(program) == BPF_TRACE_ITER)
			bpf_program__set_autoload(program, settings->kernel_has_btf);
	driver_programs_leave_out(bpf);
	bpf->rodata->settings = *settings;
	return 0;
}

bool monitor_is_short_of_stacks(const struct monitor *monitor)
{
	int stacks = instance_get(monitor->instance, PART_MAP, "stacks");

	return monitor_settings(monitor)->history && map_info(stacks).max_entries < HISTORY_STACKS;
}

static int exclude_holes(const struct monitor *monitor, const struct ram *ram,
			 const struct dmg_span *span)
{
	struct pfn_range hole = {};
	int err = 0;

	while (!err) {
		hole = ram_next_hole(ram, span, hole.end);
		if (hole.start == hole.end)
			break;
		if (hole.end - hole.start > PAGES_PER_COMMAND)
			hole.end = hole.start + PAGES_PER_COMMAND;
		err = monitor_command(monitor, DMG_COMMAND_EXCLUDE, hole.start,
				      hole.end - hole.start);
	}
	return err;
}

/* `ram` is NULL if the maps are shared, and so know the holes already. */
static int fill_maps(struct monitor *monitor, const struct ram *ram)
{
	const struct hook_plan *plan = monitor_hooks(monitor);
	int err = monitor_connect(monitor);

	for (int i = 0; ram && !err && i < DMG_MAX_SPANS; i++)
		err = exclude_holes(monitor, ram, &monitor_settings(monitor)->spans[i]);
	for (int id = 0; !err && id < DMG_HOOK_COUNT; id++)
		if (plan->all[id].state == HOOK_CHOSEN && plan->all[id].way != WAY_KPROBE &&
		    hook_specs[id].group != GROUP_CORE)
			err = monitor_command(monitor, DMG_COMMAND_WATCH_PROGRAM, id,
					      hook_program(monitor->instance, id));
	return err;
}

int monitor_prepare(struct monitor *monitor, struct error *error)
{
	bool shares_maps = monitor->resumption == RESUMED_REPLACED;
	struct ram ram = {};

	if (!shares_maps && monitor_read_ram(&ram, error))
		return error_set(error, "cannot set up the monitor's tables: %s", error->text);

	int err = fill_maps(monitor, shares_maps ? NULL : &ram);

	return err ? error_set(error, "cannot set up the monitor's tables: %s", strerror(-err)) : 0;
}
