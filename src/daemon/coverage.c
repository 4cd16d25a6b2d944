// SPDX-License-Identifier: GPL-2.0
#include "daemon/coverage.h"

#include <inttypes.h>
#include <string.h>

#include "base/names.h"
#include "base/util.h"
#include "kernel/iterate.h"
#include "monitor/walk.h"

#define MISSING_HOOK  "missing_hook"
#define SILENT_HOOK   "silent_hook"
#define NO_KERNEL_BTF "no_kernel_btf"
#define PID_NAMESPACE "pid_namespace"
#define UNTRACKED     "untracked_entries"

/* A busy machine skips a hook now and then. That is logged only if walks fail to keep up so long.
 */
#define PATIENCE_NS (5 * NS_PER_SECOND)
/* Where a walk takes long, so does the pause before the one that would mend the loss. */
#define WAIT_FOR_WALK_NS (30 * NS_PER_SECOND)

static const struct {
	const char *name;
	const char *meaning;
	const char *afterwards;
} causes[LOSS_CAUSE_COUNT] = {
	[LOSS_TABLE_FULL] = { "table_full", "a table or a user's share of it is full",
			      "the real page tables were read again" },
	[LOSS_RING_FULL] = { "ring_full", "the ring buffer is full, so alerts are dropped",
			     "the dropped alerts are counted under violations" },
	[LOSS_RECURSION] = { "recursion_missed",
			     "the kernel skipped a hook that was already running on that CPU, or a kprobe",
			     "the real page tables were read again, and checked against the allocator" },
	[LOSS_UNDECIDED] = { "undecided",
			     "pages could not be checked, since they were reused too soon, or an IOMMU maps parts of pages",
			     "that has not happened again" },
	[LOSS_WALK_FAILED] = { "walk_failed",
			       "the mappings of some processes could not be read, as when one keeps its address space locked",
			       "all CPU mappings were read" },
	[LOSS_PROFILE_MISSED] = { "profile_missed",
				  "the kernel skipped a kprobe of a driver's profile, which raises no alerts meanwhile",
				  "the profile has begun anew, and knows nothing of what the driver did before" },
};

uint64_t coverage_losses(const struct coverage *coverage, enum loss_cause cause)
{
	switch (cause) {
	case LOSS_TABLE_FULL:
		return monitor_tables_full(coverage->monitor);
	case LOSS_RING_FULL:
		return monitor_counter(coverage->monitor, DMG_COUNT_RING_FULL);
	case LOSS_WALK_FAILED:
		return monitor_failed_walks(coverage->monitor);
	case LOSS_PROFILE_MISSED:
		return drivers_missed_events(coverage->drivers);
	case LOSS_UNDECIDED:
		return monitor_counter(coverage->monitor, DMG_COUNT_UNDECIDED);
	default:
		return walk_losses(coverage->monitor).total;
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
	coverage->unmended = (struct walk_losses){};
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

/* Names the tables that have been full since coverage was last restored, in the record and in text.
 */
static void name_full_tables(const struct coverage *coverage, json_object *record)
{
	for (int table = 0; table < DMG_TABLE_COUNT; table++) {
		if (monitor_counter(coverage->monitor, DMG_COUNT_FULL(table)) <=
		    coverage->tables_full[table])
			continue;
		json_set_format(record, "message", "%s%s %s", json_text_at(record, "message"),
				json_at(record, "dmguard.tables") ? "," : ":", table_names[table]);
		json_append(record, "dmguard.tables", json_text(table_names[table]));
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
	if (cause == LOSS_TABLE_FULL)
		name_full_tables(coverage, record);
	output_write(coverage->output, record);
}

static int repair(struct coverage *coverage, enum loss_cause cause)
{
	if (cause == LOSS_PROFILE_MISSED)
		drivers_repair_misses(coverage->drivers);
	else if (cause == LOSS_RECURSION)
		return monitor_walk(coverage->monitor, 0) < 0 ? -EIO : 0;
	else if (cause == LOSS_TABLE_FULL || cause == LOSS_WALK_FAILED)
		return monitor_walk(coverage->monitor, DMG_WALK_CPU | DMG_WALK_TRACKED) < 0 ? -EIO :
											      0;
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
	for (int table = 0; cause == LOSS_TABLE_FULL && table < DMG_TABLE_COUNT; table++)
		coverage->tables_full[table] =
			monitor_counter(coverage->monitor, DMG_COUNT_FULL(table));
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
		"an IOMMU unmap matched no map, as for one that is not of RAM; `dmguard status` counts further ones");
	output_write(coverage->output, record);
}

bool coverage_has_untracked_entries(const struct coverage *coverage)
{
	const struct dmg_state *state = monitor_state(coverage->monitor);

	for (int slot = 0; slot < DMG_PROFILE_SLOTS; slot++)
		if (state->profiles[slot].live && state->profiles[slot].incomplete_tables)
			return true;
	return state->incomplete_domains;
}

static void report_untracked_entries(struct coverage *coverage)
{
	if (coverage->untracked_reported == coverage_has_untracked_entries(coverage))
		return;
	coverage->untracked_reported = !coverage->untracked_reported;
	if (coverage->untracked_reported) {
		coverage_report_loss(
			coverage->output, UNTRACKED,
			"a table of a GPU or an IOMMU cannot be read, and may have entries that are not tracked: this lasts until the table ends");
		return;
	}

	json_object *record = output_begin(coverage->output, "coverage-restored", SEVERITY_LOW, 0);

	json_set_text(record, "dmguard.cause", UNTRACKED);
	json_set_text(record, "message",
		      "coverage restored after " UNTRACKED ": those tables have ended");
	output_write(coverage->output, record);
}

/* Whether the losses of a cause that is not open are to be logged now. */
static bool loss_begins(struct coverage *coverage, enum loss_cause cause, uint64_t losses,
			uint64_t now)
{
	struct backoff *backoff = &coverage->memory->backoffs[cause];
	uint64_t *since = &coverage->unmended_since[cause];
	uint64_t *at_last_look = &coverage->quiet_periods[cause].losses;

	if (cause != LOSS_RECURSION && cause != LOSS_UNDECIDED)
		return losses > backoff->seen;
	/* New losses are no failure to mend the earlier ones. */
	if (cause == LOSS_RECURSION && walk_has_mended(coverage->monitor, &coverage->unmended)) {
		coverage->unmended = walk_losses(coverage->monitor);
		*since = 0;
	}
	if (cause == LOSS_RECURSION ? !walk_is_owed(coverage->monitor) :
				      losses <= backoff->seen || losses == *at_last_look) {
		backoff->seen = losses;
		*since = 0;
		return false;
	}
	*at_last_look = losses;

	uint64_t walk = monitor_state(coverage->monitor)->walks.number;

	if (!*since && cause == LOSS_RECURSION)
		coverage->unmended_after_walk = walk;
	*since = *since ?: now;

	bool awaits_walk = cause == LOSS_RECURSION && walk == coverage->unmended_after_walk;

	if (now - *since < (awaits_walk ? WAIT_FOR_WALK_NS : PATIENCE_NS))
		return false;
	*since = 0;
	return true;
}

uint64_t coverage_check(struct coverage *coverage, uint64_t now)
{
	uint64_t next = 0;

	report_unmatched_unmaps(coverage);
	report_untracked_entries(coverage);
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
		struct backoff *backoff = &coverage->memory->backoffs[cause];
		struct quiet_period *quiet_period = &coverage->quiet_periods[cause];

		if (backoff->open && backoff_wants_attempt(backoff, quiet_period,
							   coverage_losses(coverage, cause), now))
			try_to_restore(coverage, cause, now);
		if (!backoff->open) {
			uint64_t losses = coverage_losses(coverage, cause);

			if (loss_begins(coverage, cause, losses, now))
				begin_loss(coverage, cause, losses, now);
		}
		if (coverage->unmended_since[cause] && (!next || now + NS_PER_SECOND < next))
			next = now + NS_PER_SECOND;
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
	list_once(lost, drivers_are_late(coverage->drivers) ? PROFILE_LATE : NULL);
	list_once(lost, coverage->untracked_reported ? UNTRACKED : NULL);
	list_once(lost, kernel_has_btf(coverage) ? NULL : NO_KERNEL_BTF);
	list_once(lost, sees_all_processes() ? NULL : PID_NAMESPACE);
	return lost;
}

void coverage_describe(const struct coverage *coverage, json_object *status)
{
	json_object *lost = json_set(status, "coverage.lost", coverage_lost(coverage));

	if (coverage->unmended_since[LOSS_RECURSION])
		list_once(lost, causes[LOSS_RECURSION].name);
	json_set_flag(status, "coverage.complete", !json_length(lost));
}
