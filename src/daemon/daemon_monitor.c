// SPDX-License-Identifier: GPL-2.0
/* How the daemon takes up a monitor, new or running, and lets go of it. */
#include "daemon/daemon_internal.h"

#include <string.h>

#include "base/log.h"
#include "base/util.h"
#include "kernel/footprint.h"
#include "monitor/policy_table.h"

/* A call that the old programs saw begin is not seen to end. By then its claim has expired. */
#define SECOND_REVIEW_NS (35 * NS_PER_SECOND)

static void report_fallback(struct daemon *daemon, enum dmg_mode from,
			    const struct obstacle *obstacle)
{
	json_object *record = journal_begin(&daemon->journal, "fallback", SEVERITY_MEDIUM, 0);

	json_set_text(record, "dmguard.requested_mode", mode_names[from]);
	json_set_text(record, "dmguard.mode", mode_names[from - 1]);
	json_set_format(record, "message", "falling back from %s to %s mode, since %s",
			mode_names[from], mode_names[from - 1], obstacle->text);
	journal_write(&daemon->journal, record);
}

int daemon_load(struct daemon *daemon, struct generation *before, struct obstacle *error)
{
	enum dmg_mode mode = policy_strongest_mode(&daemon->policy);
	int result;

	while ((result = monitor_resume(&daemon->monitor, &daemon->options->kernel, &daemon->policy,
					mode, before, error))) {
		if (!error->text[0])
			return result;
		if (!daemon->policy.fallback)
			return refuse(
				error,
				"no %s mode, since %s (or set \"fallback\": true in the policy)",
				mode_names[mode], error->text);
		report_fallback(daemon, mode--, error);
	}
	return 0;
}

static struct reporter reporter_of(struct daemon *daemon)
{
	return (struct reporter){ .journal = &daemon->journal,
				  .policy = &daemon->policy,
				  .memory = &daemon->memory->alerts };
}

int daemon_connect(struct daemon *daemon)
{
	struct generation *generation = monitor_generation(daemon->monitor);

	daemon_memory_turn_to(daemon->memory, generation->ledger->header.event_prefix);
	daemon->tracer.drivers = &daemon->drivers;
	daemon->drivers.monitor = daemon->monitor;
	daemon->drivers.journal = &daemon->journal;
	daemon->drivers.btf_path = daemon->options->kernel.btf_path;
	daemon->coverage.monitor = daemon->monitor;
	daemon->coverage.journal = &daemon->journal;
	daemon->coverage.drivers = &daemon->drivers;
	daemon->coverage.is_supervised = daemon->policy.resilient;
	daemon->coverage.memory = &daemon->memory->coverage;
	daemon->enforcer = (struct enforcer){ .monitor = daemon->monitor,
					      .journal = &daemon->journal,
					      .memory = &daemon->memory->enforcer };
	daemon->intake =
		(struct intake){ .reporter = reporter_of(daemon), .enforcer = &daemon->enforcer };
	daemon->intake.reporter.slots = generation->ledger->slots;
	daemon->walks_failed = 0;
	monitor_state(daemon->monitor)->tracing = false;

	/* A daemon may have died between taking a bell and acting on it. */
	if (monitor_resumption(daemon->monitor) != RESUMED_NO) {
		__atomic_fetch_or(&monitor_state(daemon->monitor)->bells,
				  DMG_BELL_CONDEMNED | DMG_BELL_SEARCH | DMG_BELL_TALLY |
					  DMG_BELL_LOSS,
				  __ATOMIC_SEQ_CST);
	}

	int error = intake_open(&daemon->intake, generation);

	return error ? fail(error, "cannot map the ring buffer: %s", strerror(-error)) : 0;
}

void daemon_retire_foreign(struct daemon *daemon, struct generation *generation)
{
	struct intake intake = { .reporter = reporter_of(daemon) };
	bool is_readable = monitor_reads_events_of(generation) && !intake_open(&intake, generation);

	if (is_readable)
		monitor_drain_tallies_of(generation);
	intake_drain(&intake, ALL_EVENTS);
	if (daemon->monitor)
		monitor_succeed(daemon->monitor, generation);
	else
		generation_retire(generation);
	intake_drain(&intake, ALL_EVENTS);
	intake_close(&intake);
	if (!is_readable)
		coverage_report_loss(
			&daemon->journal, "alerts_unreadable",
			"alerts that the earlier monitor raised after its daemon had ended, if any, cannot be read by this version");
}

static void report_rebuilding(struct daemon *daemon)
{
	char meaning[256];

	snprintf(
		meaning, sizeof(meaning),
		"the tables were built anew, since %s; CPU mappings were read again, but earlier device mappings and sentences are unknown",
		monitor_rebuilt_since(daemon->monitor));
	coverage_report_loss(&daemon->journal, STATE_REBUILT, meaning);
}

static void pin(struct daemon *daemon)
{
	struct generation *generation = monitor_generation(daemon->monitor);
	struct outputs *outputs = &generation->ledger->outputs;
	int error = daemon->can_pin && !generation->pinned ? generation_pin(generation) : 0;

	if (error)
		log_line("cannot pin the monitor (%s): it ends with the daemon", strerror(-error));
	*outputs = daemon->policy.outputs;
	if (strlen(daemon->journal.log.path) < sizeof(outputs->log_path))
		memcpy(outputs->log_path, daemon->journal.log.path, sizeof(outputs->log_path));
}

int daemon_take_over(struct daemon *daemon, struct generation *before)
{
	enum resumption resumption = monitor_resumption(daemon->monitor);
	struct generation *donor = resumption == RESUMED_REPLACED ? before : NULL;

	pin(daemon);
	if (resumption == RESUMED_REBUILT) {
		daemon_retire_foreign(daemon, before);
		report_rebuilding(daemon);
	}

	/* The alerts of a driver that has gone meanwhile still need its profile. */
	intake_drain(&daemon->intake, ALL_EVENTS);

	int error =
		drivers_start(&daemon->drivers, &daemon->options->profiles, &daemon->policy, donor);

	monitor_succeed(daemon->monitor, donor);
	if (resumption == RESUMED_REPLACED || resumption == RESUMED_REBUILT) {
		monitor_resynchronize(daemon->monitor);
		daemon->deadlines[DUE_REVIEW] = clock_ns(CLOCK_MONOTONIC) + SECOND_REVIEW_NS;
	}
	coverage_rebase(&daemon->coverage);
	/* Loading takes far more memory than running. */
	footprint_shrink();
	return error;
}

struct generation *daemon_let_go(struct daemon *daemon)
{
	struct monitor *monitor = daemon->monitor;

	tracer_drop_ring(&daemon->tracer);
	intake_close(&daemon->intake);
	drivers_free(&daemon->drivers);
	daemon->monitor = NULL;
	return monitor_hand_over(monitor);
}
