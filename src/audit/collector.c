// SPDX-License-Identifier: GPL-2.0
#include "audit/collector.h"

#include <inttypes.h>
#include <string.h>

#include "base/util.h"
#include "drivers/drivers.h"

#define MAX_LISTED_RECORDS 2000

/* A loss of coverage is logged once. If it began before the watch, only these counters show it. */
static const char *const loss_counters[] = {
	"table_full",  "ring_full",	 "recursion_missed",  "undecided",
	"walk_failed", "profile_missed", "records_unwritten",
};

static void take_loss(struct collector *collector, const char *cause, const char *message,
		      bool is_of_the_watch)
{
	if (!strcmp(cause, "no_kernel_btf") && collector->accepts_btf_file)
		outcome_add_limit(collector->outcome, cause,
				  "mappings older than the monitor, since the kernel has no BTF");
	else if (!strcmp(cause, PROFILE_LATE) && !is_of_the_watch)
		outcome_add_limit(
			collector->outcome, cause,
			"what a driver did before the watch, for a process that still has it open");
	else
		outcome_add_gap(collector->outcome, cause, "%s", message);
}

static json_object *alert_of_repeats(const struct collector *collector, json_object *record)
{
	return json_object_object_get(collector->known_alerts,
				      json_text_at(record, "dmguard.alert_id"));
}

/* A repeats record lacks its alert's severity. For an alert older than the watch, assume high. */
static int64_t severity_of_repeats(const struct collector *collector, json_object *record)
{
	json_object *known = alert_of_repeats(collector, record);

	if (known)
		return json_number_at(known, "severity");
	return json_number_at(record, "event.severity") == SEVERITY_LOW ? SEVERITY_LOW :
									  SEVERITY_HIGH;
}

static int64_t remember_alert(struct collector *collector, json_object *record)
{
	bool is_ignored =
		!collector->fails_on_habits && rule_is_habit(json_text_at(record, "dmguard.rule"));
	int64_t severity = is_ignored ? 0 : json_number_at(record, "event.severity");
	json_object *known = json_object_new_object();

	json_set_number(known, "severity", severity);
	json_set(known, "story",
		 json_object_get(json_set(record, "story", json_object_new_object())));
	collector->known_alerts = collector->known_alerts ?: json_object_new_object();
	json_object_object_add(collector->known_alerts, json_text_at(record, "event.id"), known);
	return severity;
}

/* Further pages of a violation that is listed are no finding of their own. */
static bool add_to_alert(const struct collector *collector, json_object *record)
{
	json_object *story = json_at(alert_of_repeats(collector, record), "story");

	if (!story || json_number_at(record, "dmguard.count") ||
	    json_number_at(record, "dmguard.suppressed"))
		return false;
	json_set_number(story, "more_pages",
			json_number_at(story, "more_pages") +
				json_number_at(record, "dmguard.pages"));
	return true;
}

static void list_violation(struct collector *collector, json_object *record, int64_t severity)
{
	json_object *report = collector->outcome->report;
	bool fails = severity >= collector->fail_on;
	const char *list = fails ? "findings" : "below_threshold";

	collector->outcome->has_findings |= fails;
	if (json_length(json_at(report, list)) < MAX_LISTED_RECORDS)
		json_append(report, list, json_object_get(record));
	else
		collector->unlisted++;
}

bool collector_take_record(struct collector *collector, json_object *record)
{
	const char *kind = json_text_at(record, "dmguard.kind");
	const char *message = json_text_at(record, "message");

	if (!strcmp(json_text_at(record, "event.kind"), "alert")) {
		collector->alerts++;
		list_violation(collector, record, remember_alert(collector, record));
		return true;
	}
	if (!strcmp(kind, "repeats")) {
		if (add_to_alert(collector, record))
			return false;
		collector->repeats += json_number_at(record, "dmguard.count") +
				      json_number_at(record, "dmguard.suppressed");
		list_violation(collector, record, severity_of_repeats(collector, record));
		return true;
	}
	if (!strcmp(kind, "coverage-lost"))
		take_loss(collector, json_text_at(record, "dmguard.cause"), message,
			  collector->has_begun);
	else if (!strcmp(kind, "log-loss"))
		take_loss(collector, "log_loss", message, true);
	else if (!strcmp(kind, "profile-attached") && collector->has_begun)
		outcome_add_limit(
			collector->outcome, "driver_init",
			"the pool and tables of a driver during its own init, before its profile attached");
	return false;
}

static void take_ongoing_losses(struct collector *collector, json_object *status)
{
	json_object *lost = json_at(status, "coverage.lost");

	for (size_t i = 0; i < json_length(lost); i++) {
		const char *cause = json_object_get_string(json_object_array_get_idx(lost, i));
		char message[256];

		snprintf(message, sizeof(message),
			 "coverage lost (%s): `dmguard status` and `dmguard probe` say more",
			 cause);
		take_loss(collector, cause ?: "", message, false);
	}
	if (!json_flag_at(status, "live"))
		outcome_add_gap(collector->outcome, "not_live",
				"the monitor lacks coverage that its policy requires: %s",
				json_text_at(status, "unmet_requirements"));
}

static int64_t growth(json_object *first, json_object *last, const char *counter)
{
	return json_number_at(json_at(last, "counters"), counter) -
	       json_number_at(json_at(first, "counters"), counter);
}

bool collector_lacks_records(const struct collector *collector, json_object *first,
			     json_object *last)
{
	return growth(first, last, "violations") >
	       (int64_t)(collector->alerts + collector->repeats);
}

void collector_compare_statuses(struct collector *collector, json_object *first, json_object *last)
{
	static const char *const reported[] = { "violations",	    "excepted",
						"cpu_pages_mapped", "iommu_pages_mapped",
						"gpu_pages_mapped", "kvm_pages_mapped",
						"brief_mappings",   "stopped_mappings" };
	json_object *counters =
		json_set(collector->outcome->report, "counters", json_object_new_object());

	take_ongoing_losses(collector, first);
	if (!last || json_number_at(last, "pid") != json_number_at(first, "pid")) {
		outcome_add_gap(collector->outcome, "monitor_ended",
				"the monitor ended, or stopped answering, during the audit");
		return;
	}
	take_ongoing_losses(collector, last);
	if (collector_lacks_records(collector, first, last))
		outcome_add_gap(collector->outcome, "log_unreadable",
				"the monitor counted violations that are not in its log, %s",
				json_text_at(last, "log.path"));
	for (size_t i = 0; i < ARRAY_SIZE(loss_counters); i++)
		if (growth(first, last, loss_counters[i]) > 0)
			outcome_add_gap(collector->outcome, loss_counters[i],
					"coverage lost: the monitor's count of %s rose by %" PRId64,
					loss_counters[i], growth(first, last, loss_counters[i]));
	for (size_t i = 0; i < ARRAY_SIZE(reported); i++)
		json_set_number(counters, reported[i], growth(first, last, reported[i]));
	/* A daemon logs one note for each device, perhaps long before the watch. */
	if (collector->fails_on_habits &&
	    growth(first, last, "brief_mappings") + growth(first, last, "stopped_mappings") > 0)
		collector->outcome->has_findings = true;
}

void collector_close(struct collector *collector)
{
	json_set_number(collector->outcome->report, "counters.alerts", collector->alerts);
	json_set_number(collector->outcome->report, "counters.repeats", collector->repeats);
	json_set_number(collector->outcome->report, "counters.unlisted", collector->unlisted);
	json_object_put(collector->known_alerts);
}
