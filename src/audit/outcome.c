// SPDX-License-Identifier: GPL-2.0
#include "audit/outcome.h"

#include <stdarg.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/json_list.h"
#include "base/log.h"
#include "base/terminal.h"
#include "base/text.h"
#include "base/util.h"

#define AUDIT_SCHEMA 1

struct outcome outcome_begin(const char *kind)
{
	json_object *report = json_object_new_object();
	struct utsname system = {};
	time_t now = time(NULL);
	struct tm parts;
	char text[64];

	uname(&system);
	json_set_number(report, "schema", AUDIT_SCHEMA);
	json_set_text(report, "audit", kind);
	json_set_text(report, "result", "incomplete");
	strftime(text, sizeof(text), "%FT%TZ", gmtime_r(&now, &parts));
	json_set_text(report, "started", text);
	json_set_text(report, "host.name", system.nodename);
	json_set_text(report, "host.os.kernel", system.release);
	text_read_line("/proc/sys/kernel/random/boot_id", text, sizeof(text));
	json_set_text(report, "host.boot.id", text);
	json_set(report, "findings", json_object_new_array());
	json_set(report, "not_examined", json_object_new_array());
	return (struct outcome){ .report = report };
}

static void add_unexamined(struct outcome *outcome, const char *cause, const char *message,
			   bool is_gap)
{
	json_object *known =
		json_item_with(json_at(outcome->report, "not_examined"), "cause", cause);

	if (known && (!is_gap || json_flag_at(known, "gap")))
		return;

	json_object *entry = known ?: json_object_new_object();

	json_set_text(entry, "cause", cause);
	json_set_text(entry, "message", message);
	json_set_flag(entry, "gap", is_gap);
	if (!known)
		json_append(outcome->report, "not_examined", entry);
}

void outcome_add_limit(struct outcome *outcome, const char *cause, const char *message)
{
	add_unexamined(outcome, cause, message, false);
}

void outcome_add_gap(struct outcome *outcome, const char *cause, const char *format, ...)
{
	char message[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	add_unexamined(outcome, cause, message, true);
	outcome->is_incomplete = true;
}

/* A finding comes first, so that a pipeline which retries on 2 cannot retry a bug away. */
int outcome_conclude(struct outcome *outcome)
{
	if (outcome->has_findings) {
		json_set_text(outcome->report, "result", "findings");
		return EXIT_FINDINGS;
	}
	if (outcome->is_incomplete)
		return EXIT_INCOMPLETE;
	json_set_text(outcome->report, "result",
		      outcome->command_status ? "command-failed" : "clean");
	return outcome->command_status;
}

void outcome_print_limits(const struct outcome *outcome)
{
	json_object *unexamined = json_at(outcome->report, "not_examined");
	size_t printed = 0;

	for (size_t i = 0; i < json_length(unexamined); i++) {
		json_object *entry = json_object_array_get_idx(unexamined, i);

		if (json_flag_at(entry, "gap"))
			continue;
		if (!printed++)
			print_line("Not examined:");
		print_line("  %s", json_text_at(entry, "message"));
	}
}

json_object *outcome_gaps(json_object *report)
{
	json_object *unexamined = json_at(report, "not_examined");
	json_object *gaps = json_object_new_array();

	for (size_t i = 0; i < json_length(unexamined); i++)
		if (json_flag_at(json_object_array_get_idx(unexamined, i), "gap"))
			json_object_array_add(
				gaps, json_object_get(json_object_array_get_idx(unexamined, i)));
	return gaps;
}

bool outcome_has_gap(const struct outcome *outcome, const char *cause)
{
	return json_flag_at(
		json_item_with(json_at(outcome->report, "not_examined"), "cause", cause), "gap");
}

void outcome_log_gaps(const struct outcome *outcome)
{
	auto_json json_object *gaps = outcome_gaps(outcome->report);

	fflush(stdout);
	for (size_t i = 0; i < json_length(gaps); i++)
		log_line("%s", json_text_at(json_object_array_get_idx(gaps, i), "message"));
}
