// SPDX-License-Identifier: GPL-2.0
#include "daemon/status.h"

#include "base/names.h"
#include "base/util.h"
#include "daemon/requirements.h"
#include "drivers/gpu_status.h"
#include "kernel/iommu_groups.h"
#include "monitor/policy_table.h"
#include "monitor/walk.h"

json_object *status_describe_hook(enum dmg_hook id, const struct hook *hook)
{
	json_object *entry = json_object_new_object();

	json_set_text(entry, "name", hook_specs[id].program);
	json_set_text(entry, "function", hook->function);
	json_set_text(entry, "state", hook_state_name(hook));
	if (hook->state != HOOK_UNUSED && hook->state != HOOK_MISSING)
		json_set_text(entry, "by", hook_way_name(hook));
	if (hook->state == HOOK_UNUSED || hook->state == HOOK_MISSING ||
	    hook->proof == PROOF_SILENT)
		json_set_text(entry, "reason", hook_error(hook).text);
	return entry;
}

void status_add_hooks(json_object *status, const struct monitor *monitor)
{
	for (int id = 0; id < DMG_HOOK_COUNT; id++) {
		const struct hook *hook = &monitor_hooks(monitor)->all[id];

		if (hook->state == HOOK_UNUSED)
			continue;

		json_object *entry = status_describe_hook(id, hook);

		json_set_text(entry, "selftest", hook_proof_name(hook));
		json_set_number(entry, "missed", monitor_missed_events(monitor, id));
		json_append(status, "hooks", entry);
	}
}

static void add_counters(json_object *status, const struct coverage *coverage)
{
	json_object *counters = json_set(status, "counters", json_object_new_object());

	json_set_number(status, "last_alert_time", coverage->output->delivery->last_alert_time);
	json_set_number(counters, "alerts", coverage->output->delivery->alerts);
	for (int counter = 0; counter < DMG_COUNTER_COUNT; counter++)
		json_set_number(counters, counter_names[counter],
				monitor_counter(coverage->monitor, counter));
	json_set_number(counters, counter_names[DMG_COUNT_VIOLATIONS],
			json_number_at(counters, counter_names[DMG_COUNT_VIOLATIONS]) -
				monitor_state(coverage->monitor)->excepted_by_daemon);
	json_set_number(counters, "table_full", coverage_losses(coverage, LOSS_TABLE_FULL));
	json_set_number(counters, "walks", monitor_state(coverage->monitor)->walks.number - 1);
	json_set_number(counters, "cleanups_missed", walk_losses(coverage->monitor).cleanups);
	json_set_number(counters, "recursion_missed", coverage_losses(coverage, LOSS_RECURSION));
	json_set_number(counters, "walk_failed", coverage_losses(coverage, LOSS_WALK_FAILED));
	json_set_number(counters, "profile_missed", coverage_losses(coverage, LOSS_PROFILE_MISSED));
	json_set_number(counters, "records_unwritten", coverage->output->unwritten);
	json_set_number(counters, "journald_unsent", coverage->output->journald.unsent);
	json_set_number(counters, "excepted", monitor_state(coverage->monitor)->excepted);
}

json_object *status_to_json(const struct coverage *coverage, const struct policy *policy)
{
	const struct dmg_settings *settings = monitor_settings(coverage->monitor);
	const struct dmg_state *state = monitor_state(coverage->monitor);
	json_object *unmet = requirements_unmet(coverage, policy);
	json_object *status = json_object_new_object();

	json_set_number(status, "schema", STATUS_SCHEMA);
	json_set_flag(status, "live", state->live && !json_length(unmet));
	json_set(status, "unmet_requirements", unmet);
	json_set_text(status, "version", DMG_VERSION);
	json_set_number(status, "pid", getpid());
	json_set_text(status, "mode", mode_names[monitor_mode(coverage->monitor)]);
	json_set_text(status, "strongest_mode", mode_names[settings->mode]);
	json_set_text(status, "requested_mode", mode_names[policy->mode]);
	json_set_text(status, "requested_strongest_mode",
		      mode_names[policy_strongest_mode(policy)]);
	json_set_flag(status, "denies_devices",
		      monitor_hooks(coverage->monitor)->all[DMG_HOOK_LSM_OPEN].state == HOOK_LIVE);
	json_set_flag(status, "sees_imports", !state->imports_unseen);
	json_set_flag(status, "trusts_device_records", !coverage_has_untracked_entries(coverage));
	json_set_flag(status, "pinned", monitor_instance(coverage->monitor)->pinned);
	json_set_text(status, "log.path", coverage->output->log.path);
	if (policy->path)
		json_set_text(status, "policy.path", policy->path);
	coverage_describe(coverage, status);
	status_add_hooks(status, coverage->monitor);
	status_add_profiles(status, coverage->drivers);
	status_add_gpus(status, coverage->drivers);
	json_set(status, "untranslated_devices", iommu_untranslated_devices(SYSFS));
	add_counters(status, coverage);
	json_set_number(status, "tables.chunks", monitor_chunks(coverage->monitor));
	json_set_number(status, "tables.chunk_limit", settings->chunk_capacity);
	json_set_number(status, "tables.spaces", monitor_spaces(coverage->monitor));

	json_object *full = json_set(status, "tables.full", json_object_new_object());

	for (int table = 0; table < DMG_TABLE_COUNT; table++)
		json_set_number(full, table_names[table],
				monitor_counter(coverage->monitor, DMG_COUNT_FULL(table)));
	json_set_number(status, "quarantine.pages", state->held_pages);
	json_set_number(status, "quarantine.kept_for_good", state->kept_pages);
	json_set_number(status, "quarantine.limit",
			monitor_policy(coverage->monitor)->quarantine_limit);
	json_set_number(status, "memory.kernel_bytes", monitor_kernel_bytes(coverage->monitor));
	monitor_describe_programs(coverage->monitor, json_set(status, "verified_instructions",
							      json_object_new_object()));
	return status;
}
