// SPDX-License-Identifier: GPL-2.0
#include "audit/account.h"

#include <inttypes.h>
#include <string.h>

#include "base/util.h"

#define MOST_LISTED_RECORDS 2000

/* A loss that goes on has had its record already, and only raises its counter. */
static const char *const loss_counters[] = {
	"table_full",  "ring_full",	 "recursion_missed",  "undecided",
	"walk_failed", "profile_missed", "records_unwritten",
};

static void take_loss(struct account *account, const char *cause, const char *message)
{
	if (!strcmp(cause, "no_kernel_btf") && account->accepts_btf_file)
		outcome_add_limit(account->outcome, cause,
				  "mappings older than the monitor, since the kernel has no BTF");
	else
		outcome_add_gap(account->outcome, cause, "%s", message);
}

/* The record of repeats does not say how grave their alert was, which may predate the watch. */
static int64_t severity_of_repeats(const struct account *account, json_object *record)
{
	json_object *known = json_object_object_get(account->severities,
						    json_text_at(record, "dmguard.alert_id"));

	if (json_number_at(record, "event.severity") == SEVERITY_LOW)
		return SEVERITY_LOW;
	return known ? json_object_get_int64(known) : SEVERITY_HIGH;
}

static int64_t remember_alert(struct account *account, json_object *record)
{
	int64_t severity = json_number_at(record, "event.severity");

	account->severities = account->severities ?: json_object_new_object();
	json_object_object_add(account->severities, json_text_at(record, "event.id"),
			       json_object_new_int64(severity));
	return severity;
}

static void list_violation(struct account *account, json_object *record, int64_t severity)
{
	json_object *report = account->outcome->report;
	bool fails = severity >= account->fail_on;
	const char *list = fails ? "findings" : "below_threshold";

	account->outcome->has_findings |= fails;
	if (json_length(json_at(report, list)) < MOST_LISTED_RECORDS)
		json_append(report, list, json_object_get(record));
	else
		account->unlisted++;
}

bool account_take_record(struct account *account, json_object *record)
{
	const char *kind = json_text_at(record, "dmguard.kind");
	const char *message = json_text_at(record, "message");

	if (!strcmp(json_text_at(record, "event.kind"), "alert")) {
		account->alerts++;
		list_violation(account, record, remember_alert(account, record));
		return true;
	}
	if (!strcmp(kind, "repeats")) {
		account->repeats += json_number_at(record, "dmguard.count") +
				    json_number_at(record, "dmguard.suppressed");
		list_violation(account, record, severity_of_repeats(account, record));
		return true;
	}
	if (!strcmp(kind, "coverage-lost"))
		take_loss(account, json_text_at(record, "dmguard.cause"), message);
	else if (!strcmp(kind, "log-loss"))
		take_loss(account, "log_loss", message);
	return false;
}

static void take_standing_losses(struct account *account, json_object *status)
{
	json_object *lost = json_at(status, "coverage.lost");

	for (size_t i = 0; i < json_length(lost); i++) {
		const char *cause = json_object_get_string(json_object_array_get_idx(lost, i));
		char message[256];

		snprintf(message, sizeof(message),
			 "coverage lost (%s): `dmguard status` and `dmguard probe` say more",
			 cause);
		take_loss(account, cause ?: "", message);
	}
	if (!json_flag_at(status, "live"))
		outcome_add_gap(account->outcome, "not_live",
				"the monitor lacks coverage that its policy requires: %s",
				json_text_at(status, "unmet_requirements"));
}

static int64_t growth(json_object *first, json_object *last, const char *counter)
{
	return json_number_at(json_at(last, "counters"), counter) -
	       json_number_at(json_at(first, "counters"), counter);
}

bool account_lacks_records(const struct account *account, json_object *first, json_object *last)
{
	return growth(first, last, "violations") > (int64_t)(account->alerts + account->repeats);
}

void account_compare_statuses(struct account *account, json_object *first, json_object *last)
{
	static const char *const told[] = { "violations", "excepted", "cpu_pages_mapped",
					    "iommu_pages_mapped", "gpu_pages_mapped" };
	json_object *counters =
		json_set(account->outcome->report, "counters", json_object_new_object());

	take_standing_losses(account, first);
	if (!last || json_number_at(last, "pid") != json_number_at(first, "pid")) {
		outcome_add_gap(account->outcome, "monitor_ended",
				"the monitor ended, or stopped answering, during the audit");
		return;
	}
	take_standing_losses(account, last);
	if (account_lacks_records(account, first, last))
		outcome_add_gap(account->outcome, "log_unreadable",
				"the monitor counted violations that are not in its log, %s",
				json_text_at(last, "log.path"));
	for (size_t i = 0; i < ARRAY_SIZE(loss_counters); i++)
		if (growth(first, last, loss_counters[i]) > 0)
			outcome_add_gap(account->outcome, loss_counters[i],
					"coverage lost: the monitor's count of %s rose by %" PRId64,
					loss_counters[i], growth(first, last, loss_counters[i]));
	for (size_t i = 0; i < ARRAY_SIZE(told); i++)
		json_set_number(counters, told[i], growth(first, last, told[i]));
}

void account_close(struct account *account)
{
	json_set_number(account->outcome->report, "counters.alerts", account->alerts);
	json_set_number(account->outcome->report, "counters.repeats", account->repeats);
	json_set_number(account->outcome->report, "counters.unlisted", account->unlisted);
	json_object_put(account->severities);
}
