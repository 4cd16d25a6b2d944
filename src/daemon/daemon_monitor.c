// SPDX-License-Identifier: GPL-2.0
/* Connects the daemon to a new or running monitor, and releases it again. */
#include "daemon/daemon_internal.h"

#include <string.h>

#include "base/log.h"
#include "base/util.h"
#include "drivers/kvm.h"
#include "kernel/footprint.h"
#include "kernel/virtio_iommu.h"
#include "monitor/policy_table.h"
#include "monitor/walk.h"

static void report_fallback(struct daemon *daemon, enum dmg_mode from, const struct error *error)
{
	json_object *record = output_begin(&daemon->output, "fallback", SEVERITY_MEDIUM, 0);

	json_set_text(record, "dmguard.requested_mode", mode_names[from]);
	json_set_text(record, "dmguard.mode", mode_names[from - 1]);
	json_set_format(record, "message", "falling back from %s to %s mode, since %s",
			mode_names[from], mode_names[from - 1], error->text);
	output_write(&daemon->output, record);
}

int daemon_load(struct daemon *daemon, struct instance *running, struct error *error)
{
	enum dmg_mode mode = policy_strongest_mode(&daemon->policy);
	int result;

	while ((result = monitor_resume(&daemon->monitor, &daemon->options->kernel, &daemon->policy,
					mode, running, error))) {
		if (result != MODE_UNAVAILABLE)
			return result;
		if (!daemon->policy.fallback) {
			error_set(error,
				  "no %s mode, since %s (or set \"fallback\": true in the policy)",
				  mode_names[mode], error->text);
			return result;
		}
		report_fallback(daemon, mode--, error);
	}
	return 0;
}

static struct reporter reporter_of(struct daemon *daemon)
{
	return (struct reporter){ .output = &daemon->output,
				  .policy = &daemon->policy,
				  .memory = &daemon->memory->alerts };
}

int daemon_connect(struct daemon *daemon, struct error *error)
{
	struct instance *instance = monitor_instance(daemon->monitor);

	/* After a rebuild, the previous instance's last counts still have to find their alerts. */
	daemon_memory_switch_to(daemon->memory, instance->metadata->header.event_prefix,
				monitor_resumption(daemon->monitor) == RESUMED_REBUILT);
	daemon->tracer.drivers = &daemon->drivers;
	daemon->drivers.monitor = daemon->monitor;
	daemon->drivers.output = &daemon->output;
	daemon->drivers.btf_path = daemon->options->kernel.btf_path;
	virtio_iommu_find_offsets(&monitor_state(daemon->monitor)->virtio_iommu,
				  daemon->options->kernel.btf_path);
	daemon->coverage.monitor = daemon->monitor;
	daemon->coverage.output = &daemon->output;
	daemon->coverage.drivers = &daemon->drivers;
	daemon->coverage.is_supervised = daemon->policy.resilient;
	daemon->coverage.memory = &daemon->memory->coverage;
	daemon->enforcer = (struct enforcer){ .monitor = daemon->monitor,
					      .output = &daemon->output,
					      .memory = &daemon->memory->enforcer };
	daemon->ring_reader = (struct ring_reader){ .reporter = reporter_of(daemon),
						    .enforcer = &daemon->enforcer };
	daemon->ring_reader.reporter.monitor = daemon->monitor;
	daemon->ring_reader.reporter.slots = instance->metadata->slots;
	daemon->walks_failed = 0;
	monitor_state(daemon->monitor)->tracing = false;
	monitor_state(daemon->monitor)->exact_stacks =
		daemon->options->transient || daemon->policy.resilient;

	/* The last daemon may have died between clearing a wakeup flag and doing its work. */
	if (monitor_resumption(daemon->monitor) != RESUMED_NO) {
		__atomic_fetch_or(&monitor_state(daemon->monitor)->wakeups,
				  DMG_WAKEUP_KILL | DMG_WAKEUP_SEARCH | DMG_WAKEUP_COUNTS |
					  DMG_WAKEUP_LOSS | DMG_WAKEUP_GRACE,
				  __ATOMIC_SEQ_CST);
	}
	return ring_reader_open(&daemon->ring_reader, instance, error);
}

int daemon_retire_foreign(struct daemon *daemon, struct instance *instance, struct error *error)
{
	struct ring_reader ring_reader = { .reporter = reporter_of(daemon),
					   .enforcer = daemon->monitor ? &daemon->enforcer : NULL,
					   .is_foreign = true };
	struct pinned_slot slots[DMG_PROFILE_SLOTS]; /* the last events outlive the metadata */
	bool has_known_ring = monitor_reads_events_of(instance) &&
			      instance_get(instance, PART_MAP, "events") >= 0;
	int err = has_known_ring ? ring_reader_open(&ring_reader, instance, error) : 0;

	/* Unless a new monitor has taken its place, it can wait for another try. */
	if (err && !daemon->monitor) {
		instance_close(instance);
		return err;
	}

	bool is_readable = has_known_ring && !err;

	if (is_readable) {
		ring_reader.reporter.slots =
			memcpy(slots, instance->metadata->slots, sizeof(slots));
		monitor_flush_counts_of(instance);
	}
	ring_reader_drain(&ring_reader, ALL_EVENTS);
	if (daemon->monitor)
		monitor_commit(daemon->monitor, instance);
	else
		instance_retire(instance);
	ring_reader_drain(&ring_reader, ALL_EVENTS);
	ring_reader_close(&ring_reader);
	/* The new maps number their events afresh, so nothing more may fold into these alerts. */
	daemon->memory->alerts.added = 0;
	if (!is_readable)
		coverage_report_loss(
			&daemon->output, "alerts_unreadable",
			"alerts that the earlier monitor raised after its daemon had ended, if any, cannot be read by this version");
	return 0;
}

static void report_rebuilding(struct daemon *daemon)
{
	char meaning[256];

	snprintf(
		meaning, sizeof(meaning),
		"the tables were built anew, since %s; the tables of the CPUs and IOMMUs were read again, but GPU mappings, who made the others, and pending kills are unknown",
		monitor_rebuild_reason(daemon->monitor));
	coverage_report_loss(&daemon->output, STATE_REBUILT, meaning);
}

static void pin(struct daemon *daemon)
{
	struct instance *instance = monitor_instance(daemon->monitor);
	struct output_settings *outputs = &instance->metadata->outputs;
	int err = daemon->can_pin && !instance->pinned ? instance_pin(instance) : 0;

	if (err)
		log_line("cannot pin the monitor (%s): it ends with the daemon", strerror(-err));
	*outputs = daemon->policy.outputs;
	if (strlen(daemon->output.log.path) < sizeof(outputs->log_path))
		memcpy(outputs->log_path, daemon->output.log.path, sizeof(outputs->log_path));
}

int daemon_take_over(struct daemon *daemon, struct instance *running, struct error *error)
{
	enum resumption resumption = monitor_resumption(daemon->monitor);
	struct instance *previous = resumption == RESUMED_REPLACED ? running : NULL;

	pin(daemon);
	if (resumption == RESUMED_REBUILT) {
		daemon_retire_foreign(daemon, running, &(struct error){});
		report_rebuilding(daemon);
	}

	/*
	 * Drain first: the alerts of a driver that has unloaded meanwhile still need its profile.
	 */
	ring_reader_drain(&daemon->ring_reader, ALL_EVENTS);

	int err = drivers_start(&daemon->drivers, &daemon->options->profiles, &daemon->policy,
				previous, error);

	kvm_update(daemon->monitor, daemon->options->kernel.btf_path);
	coverage_report_hooks(&daemon->coverage);
	monitor_commit(daemon->monitor, previous);
	/* Until now the gate asked only the old instance about maps. */
	if (resumption == RESUMED_REBUILT &&
	    monitor_settings(daemon->monitor)->mode == DMG_MODE_BLOCK)
		monitor_walk(daemon->monitor, DMG_WALK_ALL);
	daemon->walk_pace.is_wanted = true;
	coverage_rebase(&daemon->coverage);
	/* Loading takes far more memory than running. */
	footprint_shrink();
	return err;
}

struct instance *daemon_release_monitor(struct daemon *daemon)
{
	struct monitor *monitor = daemon->monitor;

	tracer_drop_ring(&daemon->tracer);
	ring_reader_close(&daemon->ring_reader);
	drivers_free(&daemon->drivers);
	daemon->monitor = NULL;
	return monitor_hand_over(monitor);
}
