// SPDX-License-Identifier: GPL-2.0
/* Reports the daemon's state: in the log, to the service manager, and in the status. */
#include "daemon/daemon_internal.h"

#include <string.h>

#include "base/util.h"
#include "daemon/notify.h"
#include "daemon/requirements.h"
#include "daemon/status.h"
#include "kernel/footprint.h"
#include "kernel/iommu_groups.h"

#define LOG_RETRY_NS  (5 * NS_PER_SECOND)
#define IOMMU_POLL_NS (5 * NS_PER_SECOND)
#define NONE_UNMET    "[]"

const char *const resumption_names[] = {
	[RESUMED_NO] = "no",
	[RESUMED_KEPT] = "kept",
	[RESUMED_REPLACED] = "replaced",
	[RESUMED_REBUILT] = "rebuilt",
};

json_object *daemon_begin_record(struct daemon *daemon, const char *kind, const char *what)
{
	const char *mode = mode_names[monitor_mode(daemon->monitor)];
	json_object *record = output_begin(&daemon->output, kind, SEVERITY_LOW, 0);

	json_set_text(record, "dmguard.mode", mode);
	json_set_format(record, "message", "%s, in %s mode", what, mode);
	return record;
}

static void name_inactive_exceptions(struct daemon *daemon, json_object *record)
{
	exceptions_forget_functions(&daemon->exceptions);

	auto_json json_object *all =
		exceptions_describe(&daemon->exceptions, daemon->monitor, &daemon->policy);

	for (size_t i = 0; i < json_length(all); i++) {
		const char *why = json_text_at(json_object_array_get_idx(all, i), "why_inactive");

		if (*why)
			json_set_format(record, "message",
					"%s; exception %zu is inactive, since %s",
					json_text_at(record, "message"), i + 1, why);
	}
}

json_object *daemon_begin_policy_record(struct daemon *daemon, const char *kind, const char *what)
{
	json_object *record = daemon_begin_record(daemon, kind, what);

	if (monitor_is_short_of_stacks(daemon->monitor))
		json_set_format(
			record, "message",
			"%s, but the table of stacks is too small for history, so exceptions may stop matching map stacks: it grows only with `dmguard detach` and a new start",
			json_text_at(record, "message"));
	name_inactive_exceptions(daemon, record);
	return record;
}

void daemon_report_no_denial(struct daemon *daemon)
{
	json_object *record = output_begin(&daemon->output, "no-denial", SEVERITY_MEDIUM, 0);

	json_set_format(record, "message", "holders are killed but not denied the device, since %s",
			hook_error(&monitor_hooks(daemon->monitor)->all[DMG_HOOK_LSM_OPEN]).text);
	output_write(&daemon->output, record);
}

static bool is_live(const struct daemon *daemon)
{
	return !strcmp(daemon->unmet ?: NONE_UNMET, NONE_UNMET);
}

void daemon_notify_state(struct daemon *daemon)
{
	const char *mode = mode_names[monitor_mode(daemon->monitor)];

	/* Once sent, READY=1 is always sent, so that an unmet requirement cannot hang a reload. */
	daemon->said_ready |= is_live(daemon);
	notify("%sSTATUS=%s, in %s mode%s%s", daemon->said_ready ? "READY=1\n" : "",
	       is_live(daemon) ? "Live" : "Not live", mode, is_live(daemon) ? "" : ", for want of ",
	       is_live(daemon) ? "" : daemon->unmet);
}

/* No event tells of an IOMMU whose driver loads late, or of a group whose type is changed. */
static void poll_iommu(struct daemon *daemon, uint64_t now)
{
	uint64_t *due = &daemon->deadlines[DUE_IOMMU];

	if (!(daemon->policy.requirements & REQUIRE_IOMMU)) {
		*due = 0;
	} else if (now >= *due) {
		daemon->coverage.translates_dma = iommu_translates_any(SYSFS);
		*due = now + IOMMU_POLL_NS;
	}
}

static void check_requirements(struct daemon *daemon, uint64_t now)
{
	poll_iommu(daemon, now);

	auto_json json_object *unmet = requirements_unmet(&daemon->coverage, &daemon->policy);
	const char *text = unmet ? json_object_to_json_string_ext(unmet, JSON_ONE_LINE) : NULL;
	bool has_changed = text && strcmp(text, daemon->unmet ?: NONE_UNMET) != 0;
	char *copy = text && (has_changed || !daemon->unmet) ? strdup(text) : NULL;

	if (!copy)
		return;
	free(daemon->unmet);
	daemon->unmet = copy;
	if (has_changed) {
		bool live = is_live(daemon);
		json_object *record = output_begin(&daemon->output,
						   live ? "requirement-met" : "requirement-unmet",
						   live ? SEVERITY_LOW : SEVERITY_HIGH, 0);

		json_set(record, "dmguard.requirements", json_object_get(unmet));
		json_set_format(record, "message", "%s%s",
				live ? "the monitor has all that the policy requires" :
				       "the monitor is not live: the policy requires ",
				live ? "" : copy);
		output_write(&daemon->output, record);
	}
	daemon_notify_state(daemon);
}

static void write_heartbeat(struct daemon *daemon)
{
	json_object *record = daemon_begin_record(daemon, "heartbeat", "monitor running");

	json_set_flag(record, "dmguard.live", is_live(daemon));
	json_set(record, "dmguard.coverage_lost", coverage_lost(&daemon->coverage));
	output_write(&daemon->output, record);
	footprint_shrink();
}

void daemon_report_health(struct daemon *daemon, uint64_t now)
{
	uint64_t period = daemon->policy.outputs.heartbeat_seconds * NS_PER_SECOND;

	check_requirements(daemon, now);
	if (daemon_is_due(daemon, DUE_HEARTBEAT, now))
		write_heartbeat(daemon);
	if (!period || !daemon->deadlines[DUE_HEARTBEAT] ||
	    daemon->deadlines[DUE_HEARTBEAT] > now + period)
		daemon->deadlines[DUE_HEARTBEAT] = period ? now + period : 0;
	daemon->deadlines[DUE_LOG_LOSS] =
		output_report_losses(&daemon->output) ? now + LOG_RETRY_NS : 0;
	daemon->deadlines[DUE_WATCHDOG] = notify_alive();
}

json_object *daemon_status(struct daemon *daemon)
{
	/* Whoever asks gets the present state, not that of the last poll. */
	daemon->deadlines[DUE_IOMMU] = 0;
	check_requirements(daemon, clock_ns(CLOCK_MONOTONIC));

	json_object *status = status_to_json(&daemon->coverage, &daemon->policy);

	json_set(status, "exceptions",
		 exceptions_describe(&daemon->exceptions, daemon->monitor, &daemon->policy));
	json_set_text(status, "resumed", resumption_names[daemon->resumption]);
	return status;
}
