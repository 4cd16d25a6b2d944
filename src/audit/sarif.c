// SPDX-License-Identifier: GPL-2.0
/* An audit's report as SARIF 2.1.0. */
#include "audit/results.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "audit/outcome.h"
#include "base/util.h"

static const char *const rules[][2] = {
	{ "free-before-unmap", "A page is freed while a page table still maps it." },
	{ "map-after-free", "A page is mapped through a reference that outlived its free." },
	{ "repeats", "A bug that was reported before the audit happens again." },
	{ "dangling-mapping", "A page table maps a page that has been freed." },
	{ "other", "The audit has a finding of another kind." },
};

static void set_uri(json_object *location, const char *file)
{
	char uri[sizeof("file://") + 3 * (size_t)PATH_MAX];
	char *end = stpcpy(uri, *file == '/' ? "file://" : "");

	for (size_t i = 0; file[i] && i < PATH_MAX; i++) {
		unsigned char byte = file[i];

		end += sprintf(end, isalnum(byte) || strchr("/._-~", byte) ? "%c" : "%%%02X", byte);
	}
	json_set_text(location, "physicalLocation.artifactLocation.uri", uri);
}

static json_object *location_of(json_object *place, const char *name)
{
	json_object *location = json_object_new_object();

	if (json_at(place, "file")) {
		set_uri(location, json_text_at(place, "file"));
		json_set_number(location, "physicalLocation.region.startLine",
				json_number_at(place, "line"));
	}
	if (*name) {
		json_object *logical = json_object_new_object();

		json_set_text(logical, "name", name);
		json_append(location, "logicalLocations", logical);
	}
	return location;
}

static json_object *stack_of(json_object *ours)
{
	json_object *frames = json_at(ours, "frames");
	json_object *stack = json_object_new_object();

	json_set_text(stack, "message.text", json_text_at(ours, "title"));
	for (size_t i = 0; i < json_length(frames); i++) {
		json_object *place = json_object_array_get_idx(frames, i);
		json_object *frame = json_object_new_object();

		json_set(frame, "location", location_of(place, json_text_at(place, "text")));
		json_append(stack, "frames", frame);
	}
	return stack;
}

static json_object *result_of(json_object *ours)
{
	json_object *stacks = json_at(ours, "stacks");
	json_object *result = json_object_new_object();

	json_set_text(result, "ruleId", json_text_at(ours, "rule"));
	json_set_text(result, "level", json_flag_at(ours, "fails") ? "error" : "note");
	json_set_text(result, "message.text", json_text_at(ours, "message"));
	json_append(result, "locations",
		    location_of(ours, json_text_at(ours, json_at(ours, "function") ? "function" :
										     "module")));
	if (json_at(ours, "fingerprint"))
		json_set_text(result, "partialFingerprints.dmguard/v1",
			      json_text_at(ours, "fingerprint"));
	for (size_t i = 0; i < json_length(stacks); i++)
		json_append(result, "stacks", stack_of(json_object_array_get_idx(stacks, i)));
	return result;
}

static void add_problem(json_object *invocation, const char *text)
{
	json_object *notification = json_object_new_object();

	json_set_flag(invocation, "executionSuccessful", false);
	json_set_text(notification, "level", "error");
	json_set_text(notification, "message.text", text);
	json_append(invocation, "toolExecutionNotifications", notification);
}

static json_object *invocation_of(json_object *report)
{
	auto_json json_object *gaps = outcome_gaps(report);
	json_object *invocation = json_object_new_object();

	json_set_flag(invocation, "executionSuccessful", true);
	json_set_text(invocation, "startTimeUtc", json_text_at(report, "started"));
	for (size_t i = 0; i < json_length(gaps); i++)
		add_problem(invocation,
			    json_text_at(json_object_array_get_idx(gaps, i), "message"));
	if (json_number_at(report, "command.exit_status"))
		add_problem(invocation, "The command failed.");
	return invocation;
}

void sarif_write(FILE *stream, json_object *report, json_object *results)
{
	auto_json json_object *log = json_object_new_object();
	json_object *run = json_object_new_object();

	json_set_text(log, "version", "2.1.0");
	json_append(log, "runs", run);
	json_set_text(run, "tool.driver.name", "dmguard");
	json_set_text(run, "tool.driver.version", DMG_VERSION);
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		json_object *rule = json_object_new_object();

		json_set_text(rule, "id", rules[i][0]);
		json_set_text(rule, "shortDescription.text", rules[i][1]);
		json_append(run, "tool.driver.rules", rule);
	}
	json_append(run, "invocations", invocation_of(report));
	json_set(run, "results", json_object_new_array());
	for (size_t i = 0; i < json_length(results); i++)
		json_append(run, "results", result_of(json_object_array_get_idx(results, i)));
	fprintf(stream, "%s\n", json_object_to_json_string_ext(log, JSON_INDENTED));
}
