// SPDX-License-Identifier: GPL-2.0
#include "daemon/coverage.h"

#include <inttypes.h>
#include <string.h>

#include "base/util.h"
#include "kernel/iterate.h"

#define MISSING_HOOK  "missing_hook"
#define SILENT_HOOK   "silent_hook"
#define NO_KERNEL_BTF "no_kernel_btf"
#define PID_NAMESPACE "pid_namespace"

static const struct {
	const char *name;
	const char *meaning;
	const char *afterwards;
} causes[LOSS_CAUSE_COUNT] = {
	[LOSS_TABLE_FULL] = { "table_full",
			      "a table or a user's share of it is full, so some mappings are not tracked",
			      "CPU mappings were read again, but device mappings made meanwhile stay unknown" },
	[LOSS_RING_FULL] = { "ring_full", "the ring buffer is full, so alerts are dropped",
			     "the dropped alerts are counted under violations" },
	[LOSS_RECURSION] = { "recursion_missed",
			     "the kernel skipped a hook that was already running on that CPU, or a kprobe",
			     "the mappings were checked against the page tables and the allocator" },
	[LOSS_UNDECIDED] = { "undecided",
			     "a page could not be checked, since it or its table was changing, or an IOMMU maps parts of pages",
			     "the mappings were checked against the allocator" },
	[LOSS_WALK_FAILED] = { "walk_failed",
			       "the mappings of some processes could not be read, as when one keeps its address space locked",
			       "all CPU mappings were read" },
	[LOSS_PROFILE_MISSED] = { "profile_missed",
				  "the kernel skipped a kprobe of a driver's profile, which raises no alerts meanwhile",
				  "the profile has begun anew, and knows nothing of what the driver did before" },
};

uint64_t coverage_losses(const struct coverage *coverage, enum loss_cause cause)
{
	uint64_t total = 0;

	switch (cause) {
	case LOSS_TABLE_FULL:
		return monitor_counter(coverage->monitor, DMG_COUNT_TABLE_FULL);
	case LOSS_RING_FULL:
		return monitor_counter(coverage->monitor, DMG_COUNT_RING_FULL);
	case LOSS_WALK_FAILED:
		return monitor_failed_walks(coverage->monitor);
	case LOSS_PROFILE_MISSED:
		return drivers_missed_events(coverage->drivers);
	case LOSS_UNDECIDED:
		return monitor_counter(coverage->monitor, DMG_COUNT_UNDECIDED);
	default:
		for (int id = 0; id < DMG_HOOK_COUNT; id++)
			total += monitor_missed_events(coverage->monitor, id);
		return total;
	}
}

/* The cause of lost coverage that the hook amounts to, or NULL. */
static const char *hook_loss(const struct hook *hook)
{
	if (hook->proof == PROOF_SILENT)
		return SILENT_HOOK;
	return hook->state == HOOK_MISSING ? MISSING_HOOK : NULL;
}

static void report_hook(struct coverage *coverage, enum dmg_hook id, const struct hook *hook)
{
	const char *cause = hook_loss(hook);
	json_object *record =
		cause ? output_begin(coverage->output, "coverage-lost", SEVERITY_MEDIUM, 0) :
			output_begin(coverage->output, "coverage-restored", SEVERITY_LOW, 0);

	json_set_text(record, "dmguard.cause", cause ?: SILENT_HOOK);
	json_set_text(record, "dmguard.hook", hook_specs[id].program);
	if (cause)
		json_set_format(record, "message",
				"coverage lost: hook %s does not watch %s, since %s",
				hook_specs[id].program, hook->function, hook_error(hook).text);
	else
		json_set_format(record, "message", "coverage restored: hook %s is silent no longer",
				hook_specs[id].program);
	output_write(coverage->output, record);
}

void coverage_report_hooks(struct coverage *coverage)
{
	for (int id = 0; id < DMG_HOOK_COUNT; id++) {
		const struct hook *hook = &monitor_hooks(coverage->monitor)->all[id];

		if (!hook_loss(hook) == !(coverage->lost_hooks & HOOK_BIT(id)))
			continue;
		coverage->lost_hooks ^= HOOK_BIT(id);
		report_hook(coverage, id, hook);
	}
}

static bool kernel_has_btf(const struct coverage *coverage)
{
	return monitor_settings(coverage->monitor)->kernel_has_btf;
}

void coverage_report_loss(struct output *output, const char *cause, const char *meaning)
{
	json_object *record = output_begin(output, "coverage-lost", SEVERITY_MEDIUM, 0);

	json_set_text(record, "dmguard.cause", cause);
	json_set_format(record, "message", "coverage lost: %s", meaning);
	output_write(output, record);
}

void coverage_report_at_start(struct coverage *coverage)
{
	coverage_report_hooks(coverage);
	if (!kernel_has_btf(coverage))
		coverage_report_loss(coverage->output, NO_KERNEL_BTF, LOST_WITHOUT_BTF);
	if (!sees_all_processes())
		coverage_report_loss(
			coverage->output, PID_NAMESPACE,
			"of processes outside the daemon's PID namespace, older mappings are unknown and ordinary ones are not searched: run it in the host's");
}

void coverage_rebase(struct coverage *coverage)
{
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
		struct backoff *backoff = &coverage->memory->backoffs[cause];
		uint64_t losses = coverage_losses(coverage, cause);

		if (losses >= backoff->seen)
			continue;
		/* This may wrap, but seen - before still counts the losses since it opened. */
		backoff->before -= backoff->seen - losses;
		backoff->seen = losses;
	}
}

static void begin_loss(struct coverage *coverage, enum loss_cause cause, uint64_t losses,
		       uint64_t now)
{
	struct backoff *backoff = &coverage->memory->backoffs[cause];
	json_object *record = output_begin(coverage->output, "coverage-lost", SEVERITY_MEDIUM, 0);

	backoff_open(backoff, &coverage->quiet_periods[cause], losses, now,
		     coverage->is_supervised);
	json_set_text(record, "dmguard.cause", causes[cause].name);
	json_set_number(record, "dmguard.count", losses - backoff->before);
	json_set_format(record, "message", "coverage lost: %s", causes[cause].meaning);
	output_write(coverage->output, record);
}

static int repair(struct coverage *coverage, enum loss_cause cause)
{
	if (cause == LOSS_PROFILE_MISSED)
		drivers_repair_misses(coverage->drivers);
	else if (cause != LOSS_RING_FULL)
		return monitor_resynchronize(coverage->monitor);
	return 0;
}

static void try_to_restore(struct coverage *coverage, enum loss_cause cause, uint64_t now)
{
	struct backoff *backoff = &coverage->memory->backoffs[cause];
	int err = repair(coverage, cause);
	uint64_t losses = coverage_losses(coverage, cause);

	if (err || losses > backoff->seen) {
		backoff_attempt_failed(backoff, &coverage->quiet_periods[cause], losses, now,
				       clock_ns(CLOCK_MONOTONIC));
		return;
	}

	json_object *record = output_begin(coverage->output, "coverage-restored", SEVERITY_LOW, 0);

	backoff->open = false;
	backoff->ended_at = now;
	json_set_text(record, "dmguard.cause", causes[cause].name);
	json_set_number(record, "dmguard.count", backoff->seen - backoff->before);
	json_set_format(record, "message", "coverage restored after %s: %s", causes[cause].name,
			cause == LOSS_RING_FULL || cause == LOSS_PROFILE_MISSED ||
					kernel_has_btf(coverage) ?
				causes[cause].afterwards :
				"what was missed stays unknown, for want of the kernel's BTF");
	output_write(coverage->output, record);
}

static void report_unmatched_unmaps(struct coverage *coverage)
{
	uint64_t unmatched = monitor_counter(coverage->monitor, DMG_COUNT_UNMATCHED_UNMAPS);

	if (!unmatched || coverage->memory->unmatched_reported)
		return;

	json_object *record = output_begin(coverage->output, "unmatched-unmap", SEVERITY_LOW, 0);

	coverage->memory->unmatched_reported = true;
	json_set_number(record, "dmguard.count", unmatched);
	json_set_text(
		record, "message",
		"an IOMMU unmap matched no map, as is usual for mappings older than the monitor; `dmguard status` counts further ones");
	output_write(coverage->output, record);
}

uint64_t coverage_check(struct coverage *coverage, uint64_t now)
{
	uint64_t next = 0;

	report_unmatched_unmaps(coverage);
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
		struct backoff *backoff = &coverage->memory->backoffs[cause];
		struct quiet_period *quiet_period = &coverage->quiet_periods[cause];

		if (backoff->open && backoff_wants_attempt(backoff, quiet_period,
							   coverage_losses(coverage, cause), now))
			try_to_restore(coverage, cause, now);
		if (!backoff->open) {
			uint64_t losses = coverage_losses(coverage, cause);

			if (losses > backoff->seen)
				begin_loss(coverage, cause, losses, now);
		}
		if (backoff->open && (!next || backoff_next_check(backoff, quiet_period) < next))
			next = backoff_next_check(backoff, quiet_period);
	}
	return next;
}

static void list_once(json_object *causes_so_far, const char *cause)
{
	if (!cause)
		return;
	for (size_t i = 0; i < json_length(causes_so_far); i++)
		if (!strcmp(json_object_get_string(json_object_array_get_idx(causes_so_far, i)),
			    cause))
			return;
	if (causes_so_far)
		json_object_array_add(causes_so_far, json_text(cause));
}

json_object *coverage_lost(const struct coverage *coverage)
{
	json_object *lost = json_object_new_array();

	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		list_once(lost, coverage->memory->backoffs[cause].open ? causes[cause].name : NULL);
	for (int id = 0; id < DMG_HOOK_COUNT; id++)
		list_once(lost, hook_loss(&monitor_hooks(coverage->monitor)->all[id]));
	for (size_t i = 0; i < coverage->drivers->library.count; i++)
		list_once(lost, watch_loss(&coverage->drivers->watches[i]));
	list_once(lost, kernel_has_btf(coverage) ? NULL : NO_KERNEL_BTF);
	list_once(lost, sees_all_processes() ? NULL : PID_NAMESPACE);
	return lost;
}

void coverage_describe(const struct coverage *coverage, json_object *status)
{
	json_object *lost = json_set(status, "coverage.lost", coverage_lost(coverage));

	json_set_flag(status, "coverage.complete", !json_length(lost));
}
