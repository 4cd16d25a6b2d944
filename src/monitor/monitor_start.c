// SPDX-License-Identifier: GPL-2.0
/* Starts the monitor, on kprobes where trampolines fail, and tests that its hooks fire. */
#include "monitor/monitor_internal.h"

#include <string.h>

#include "base/util.h"
#include "kernel/preflight.h"
#include "kernel/virtio_iommu.h"
#include "monitor/mode_check.h"
#include "monitor/policy_table.h"
#include "monitor/selftest.h"
#include "monitor/walk.h"

static int test_hooks(struct monitor *monitor, bool on_request, struct error *error)
{
	bool core_responds = !monitor_command(monitor, DMG_COMMAND_CALL_CORE, 0, 0);

	for (int id = 0; id < DMG_HOOK_COUNT; id++)
		if (hook_specs[id].group == GROUP_CORE &&
		    monitor->metadata->plan.all[id].state == HOOK_LIVE)
			monitor->metadata->plan.all[id].proof =
				core_responds ? PROOF_FIRED : PROOF_SILENT;
	return selftest_run(monitor->instance, on_request, error);
}

/* Mappings are being tracked already, so a silent hook stays attached. */
int monitor_selftest(struct monitor *monitor, struct error *error)
{
	int err = test_hooks(monitor, true, error);

	if (monitor->metadata->plan.all[DMG_HOOK_IOMMU_UNMAP].proof == PROOF_SILENT)
		__atomic_add_fetch(&monitor_state(monitor)->lost_results, 1, __ATOMIC_SEQ_CST);
	for (int id = 0; id < DMG_HOOK_COUNT; id++)
		if (monitor->metadata->plan.all[id].proof == PROOF_SILENT)
			monitor_state(monitor)->walks.iommu_was_unwatched = true;
	return err;
}

static int check_vital_hooks(struct monitor *monitor, struct error *error)
{
	const struct hook_plan *plan = &monitor->metadata->plan;

	for (int id = 0; id < DMG_HOOK_COUNT; id++)
		if (plan->all[id].state == HOOK_LIVE && plan->all[id].proof == PROOF_SILENT &&
		    hook_specs[id].need == NEED_VITAL)
			hooks_lose(monitor->instance, id, GAP_SILENT);
	/* LSM programs attach even if bpf is not in the lsm= list. */
	if (plan->all[DMG_HOOK_LSM_OPEN].gap == GAP_SILENT)
		plan_drop_denial(&monitor->metadata->plan);

	const struct hook *gap = plan_fatal_gap(plan);

	if (gap)
		return error_set(error, "cannot watch %s, since %s", gap->function,
				 hook_error(gap).text);
	return 0;
}

static void go_live(struct monitor *monitor, const struct policy *policy)
{
	const struct hook_plan *plan = &monitor->metadata->plan;

	for (int hook = DMG_HOOK_IMPORT; hook <= DMG_HOOK_ATTACH_ENTRY; hook++)
		monitor_state(monitor)->imports_unseen |= plan->all[hook].state == HOOK_MISSING;
	monitor_state(monitor)->walks.iommu_was_unwatched |=
		plan_vital_gap(plan, GROUP_IOMMU) != NULL;
	policy_table_install(monitor, policy);
	if (__atomic_exchange_n(&monitor_state(monitor)->live, true, __ATOMIC_SEQ_CST))
		return;
	/* A failed walk counts as lost coverage, and is tried again later. */
	monitor_walk(monitor, DMG_WALK_ALL);
}

/* One attempt to start. It fails with -ERESTART if more hooks are to be tried on kprobes. */
struct attempt {
	const struct kernel *kernel;
	const struct policy *policy;
	enum dmg_mode mode;
	uint64_t avoid_trampolines;
	uint64_t number;
	struct instance *previous; /* whose maps are shared, or NULL */
};

static bool falls_back_to_kprobes(struct attempt *attempt, uint64_t hooks)
{
	const struct kernel *kernel = attempt->kernel;

	if (!kernel->has_kprobes || !kernel->has_trampolines ||
	    !(hooks & ~attempt->avoid_trampolines))
		return false;
	attempt->avoid_trampolines |= hooks;
	return true;
}

/*
 * The kernel may refuse a trampoline program, as for a function with too many arguments. It does
 * not say which one, so all hooks then fall back to kprobes.
 */
static int load(struct monitor *monitor, struct attempt *attempt, struct error *error)
{
	auto_loader struct loader loader = {};

	if (loader_open(&loader, attempt->kernel))
		return error_set(error, "cannot prepare the BPF programs: %s", strerror(errno));

	int err = monitor_configure(monitor, loader.bpf, attempt->kernel, attempt->policy,
				    attempt->previous, error);

	if (err)
		return err;
	err = loader_load(&loader, monitor->instance);
	if (!err)
		return 0;
	if (err != -ENOMEM && falls_back_to_kprobes(attempt, ALL_HOOKS))
		return -ERESTART;
	return error_set(
		error,
		"the kernel refused the monitor's BPF programs (%s): it needs Linux 6.1 or later with CONFIG_BPF_JIT, and --verbose shows the details",
		strerror(-err));
}

static int attach(struct monitor *monitor, struct attempt *attempt, struct error *error)
{
	const struct hook *core = &monitor->metadata->plan.all[DMG_HOOK_CORE_FIRST];

	monitor_state(monitor)->doubled = attempt->previous != NULL;
	virtio_iommu_find_offsets(&monitor_state(monitor)->virtio_iommu, attempt->kernel->btf_path);

	uint64_t refused = hooks_attach(monitor->instance);
	int err = test_hooks(monitor, false, error);

	if (core->state == HOOK_MISSING || core->proof == PROOF_SILENT)
		refused = ALL_HOOKS;
	return err ?: falls_back_to_kprobes(attempt, refused) ? -ERESTART : 0;
}

/* The shared maps still lack the events that the previous instance missed. */
static void inherit_losses(struct monitor *monitor, const struct instance *previous)
{
	for (int id = 0; previous && id < DMG_HOOK_COUNT; id++) {
		int losses = program_run(previous, "control", DMG_COMMAND_COUNT_LOSSES, id, 0);

		monitor->own_state->extra_losses[id] = losses > 0 ? losses : 0;
	}
}

/* Undoes a failed attempt. The maps may be shared with an instance that keeps running. */
static void abandon(struct monitor *monitor)
{
	struct dmg_state *state = monitor->shared_memory ? monitor_state(monitor) : NULL;

	instance_retire(monitor->instance);
	if (state)
		state->doubled = false;
	monitor_hand_over(monitor);
}

/* Only the mode checks allow a fallback, whatever errno another step fails with. */
static int bring_up(struct monitor *monitor, struct attempt *attempt, struct error *error)
{
	const struct hook_plan *plan = &monitor->metadata->plan;

	if (mode_check_planned(attempt->mode, attempt->kernel, plan, error))
		return MODE_UNAVAILABLE;

	int err = load(monitor, attempt, error) ?: monitor_prepare(monitor, error);

	if (!err)
		inherit_losses(monitor, attempt->previous);
	err = err ?: attach(monitor, attempt, error);
	err = err ?: check_vital_hooks(monitor, error);
	if (err)
		return err == -ERESTART ? err : -EIO;
	if (mode_check_attached(attempt->mode, plan, error))
		return MODE_UNAVAILABLE;
	go_live(monitor, attempt->policy);
	return 0;
}

static int try_to_start(struct monitor **result, struct attempt *attempt, struct error *error)
{
	struct instance *instance = instance_new(attempt->number);
	struct monitor *monitor = monitor_new(instance);

	if (!monitor) {
		instance_close(instance);
		return error_set(error,
				 "cannot make the monitor's tables: out of memory or descriptors");
	}
	monitor->resumption = attempt->previous ? RESUMED_REPLACED : RESUMED_NO;
	monitor->metadata->settings.mode = attempt->mode;
	plan_hooks(&monitor->metadata->plan, attempt->kernel, attempt->mode,
		   attempt->avoid_trampolines);

	int err = bring_up(monitor, attempt, error);

	if (err)
		abandon(monitor);
	else
		*result = monitor;
	return err;
}

static bool has_this_format(const struct instance *instance)
{
	return instance->metadata->header.state_format == loader_identity().state_format &&
	       instance->metadata_bytes == sizeof(struct pinned_metadata);
}

bool monitor_reads_events_of(const struct instance *instance)
{
	uint64_t format = instance->metadata->header.event_format;

	return (format == loader_identity().event_format || format == DMG_EVENT_FORMAT_1) &&
	       instance->metadata_bytes >= offsetof(struct pinned_metadata, settings);
}

void monitor_flush_counts_of(const struct instance *instance)
{
	program_run(instance, "control", DMG_COMMAND_FLUSH_COUNTS, 0, 0);
}

static bool is_whole(const struct instance *instance)
{
	return hooks_are_whole(instance) &&
	       instance_count(instance, PART_MAP) >= instance->metadata->maps &&
	       instance_count(instance, PART_PROGRAM) >= instance->metadata->programs;
}

/* Why the running instance's maps cannot be shared, or NULL if they can. */
static const char *reason_to_rebuild(const struct instance *running, const struct policy *policy)
{
	if (!has_this_format(running))
		return "they are of another version of dmguard";
	if (!is_whole(running))
		return "some of what was pinned has been removed";
	if (running->metadata->mapped_pages != policy->mapped_pages)
		return "limits.mapped_pages has changed";
	return NULL;
}

static bool programs_can_stay(const struct pinned_metadata *metadata,
			      const struct monitor_options *options, const struct policy *policy,
			      enum dmg_mode mode)
{
	const struct dmg_settings *settings = &metadata->settings;

	return metadata->header.build == loader_identity().build && settings->mode == mode &&
	       metadata->kprobes_asked == options->kprobes &&
	       settings->history == policy->history &&
	       (settings->has_policy_rules || !(policy->mode_count + policy->exception_count));
}

struct monitor *monitor_adopt(struct instance *instance)
{
	struct monitor *monitor =
		has_this_format(instance) && is_whole(instance) ? monitor_new(instance) : NULL;

	if (!monitor || monitor_connect(monitor)) {
		monitor_hand_over(monitor);
		return NULL;
	}
	monitor->resumption = RESUMED_KEPT;
	monitor_state(monitor)->doubled = false;
	return monitor;
}

static int start_instance(struct monitor **result, const struct monitor_options *options,
			  struct attempt attempt, struct error *error)
{
	auto_kernel struct kernel kernel = {};
	int err;

	if (kernel_open(&kernel, options->btf_path, error) || preflight_kernel(&kernel, error))
		return -ENOTSUP;
	attempt.kernel = &kernel;
	do
		err = try_to_start(result, &attempt, error);
	while (err == -ERESTART);
	if (!err)
		(*result)->metadata->kprobes_asked = options->kprobes;
	return err;
}

int monitor_resume(struct monitor **result, const struct monitor_options *options,
		   const struct policy *policy, enum dmg_mode mode, struct instance *running,
		   struct error *error)
{
	const char *rebuild_reason = running ? reason_to_rebuild(running, policy) : NULL;
	struct attempt attempt = {
		.policy = policy,
		.mode = mode,
		.avoid_trampolines = options->kprobes ? ALL_HOOKS : 0,
		.number = running ? running->number + 1 : 1,
		.previous = rebuild_reason ? NULL : running,
	};

	if (attempt.previous && programs_can_stay(running->metadata, options, policy, mode)) {
		*result = monitor_adopt(running);
		if (!*result)
			return error_set(error, "cannot take over the running monitor: %s",
					 strerror(errno));
		policy_table_install(*result, policy);
		return 0;
	}

	int err = start_instance(result, options, attempt, error);

	if (!err && rebuild_reason) {
		(*result)->resumption = RESUMED_REBUILT;
		(*result)->rebuild_reason = rebuild_reason;
	}
	return err;
}

int monitor_start(struct monitor **result, const struct monitor_options *options,
		  const struct policy *policy, enum dmg_mode mode, struct error *error)
{
	return monitor_resume(result, options, policy, mode, NULL, error);
}

/*
 * For a change from block mode to a weaker one. With no program left to reply, the gate would free
 * a block that it had already found releasable, and the block would keep its META_HELD mark. Once
 * the marks are cleared, no more blocks are found releasable.
 */
static void abandon_quarantine(struct monitor *monitor)
{
	if (monitor_settings(monitor)->mode == DMG_MODE_BLOCK)
		return;
	if (monitor_state(monitor)->held_pages)
		monitor_command(monitor, DMG_COMMAND_ABANDON_QUARANTINE, 0, 0);
	monitor_command(monitor, DMG_COMMAND_DROP_DENY_ENTRIES, 0, 0);
}

void monitor_commit(struct monitor *monitor, struct instance *running)
{
	__atomic_store_n(&monitor->metadata->header.complete, true, __ATOMIC_SEQ_CST);
	if (!running)
		return;
	abandon_quarantine(monitor);
	instance_retire(running);
	abandon_quarantine(monitor);
	monitor_state(monitor)->doubled = false;
}
