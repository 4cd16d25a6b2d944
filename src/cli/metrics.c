// SPDX-License-Identifier: GPL-2.0
#include "cli/metrics.h"

#include <inttypes.h>
#include <string.h>

#include "base/json_list.h"
#include "base/names.h"
#include "base/text.h"
#include "base/util.h"

/* Pairs of a name and its value. */
#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static const struct {
	const char *name;
	const char *path;
	const char *help;
} gauges[] = {
	{ "coverage_complete", "coverage.complete", "Whether no coverage is lost." },
	{ "pinned", "pinned", "Whether the hooks outlive the daemon." },
	{ "denies_devices", "denies_devices", "Whether holders can be denied the device." },
	{ "table_chunks", "tables.chunks", "Chunks in use in the table of mappings." },
	{ "table_chunk_limit", "tables.chunk_limit", "Chunks that the table can hold." },
	{ "table_spaces", "tables.spaces", "Address spaces and device tables that are tracked." },
	{ "quarantine_pages", "quarantine.pages", "Pages held until they are unmapped." },
	{ "quarantine_kept_pages", "quarantine.kept_for_good", "Pages held for good." },
	{ "quarantine_limit_pages", "quarantine.limit", "Pages at which the quarantine is full." },
	{ "last_alert_timestamp_seconds", "last_alert_time", "When the last alert came, or 0." },
	{ "kernel_memory_bytes", "memory.kernel_bytes", "Kernel memory of the monitor." },
};

/* Returns the name, for its samples. */
static const char *declare_metric(const char *name, const char *help)
{
	const char *last = strrchr(name, '_');

	printf("# HELP dmguard_%s %s\n# TYPE dmguard_%s %s\n", name, help, name,
	       last && !strcmp(last, "_total") ? "counter" : "gauge");
	return name;
}

static void print_label_value(const char *value)
{
	auto_free char *safe = text_for_terminal(value);

	for (const char *letter = safe ?: ""; *letter; letter++)
		printf("%s%c", strchr("\"\\", *letter) ? "\\" : "", *letter);
}

static void sample(const char *name, const char *const *labels, int64_t value)
{
	printf("dmguard_%s", name);
	for (size_t i = 0; labels && labels[i]; i += 2) {
		printf("%c%s=\"", i ? ',' : '{', labels[i]);
		print_label_value(labels[i + 1]);
		putchar('"');
	}
	printf("%s %" PRId64 "\n", labels ? "}" : "", value);
}

static void print_modes(const char *name, const char *chosen)
{
	for (int mode = 0; mode < DMG_MODE_COUNT; mode++)
		sample(name, LABELS("mode", mode_names[mode]), !strcmp(mode_names[mode], chosen));
}

static void print_set(const char *name, const char *label, json_object *texts)
{
	for (size_t i = 0; i < json_length(texts); i++)
		sample(name, LABELS(label, json_text_in(texts, i)), 1);
}

static void print_counters(json_object *counters)
{
	if (!json_object_is_type(counters, json_type_object))
		return;
	json_object_object_foreach(counters, counter, value) {
		char name[96];
		char help[128];

		if (counter[strspn(counter, "abcdefghijklmnopqrstuvwxyz0123456789_")])
			continue;
		snprintf(name, sizeof(name), "%.64s_total", counter);
		snprintf(help, sizeof(help), "The counter %.64s of dmguard status.", counter);
		sample(declare_metric(name, help), NULL, json_object_get_int64(value));
	}
}

static void print_hooks(json_object *hooks)
{
	const char *name =
		declare_metric("hook_working", "Whether the hook is attached and not silent.");

	for (size_t i = 0; i < json_length(hooks); i++) {
		json_object *hook = json_object_array_get_idx(hooks, i);

		sample(name, LABELS("hook", json_text_at(hook, "name")), !json_at(hook, "reason"));
	}
	name = declare_metric("hook_missed_total", "Events for which the kernel skipped the hook.");
	for (size_t i = 0; i < json_length(hooks); i++) {
		json_object *hook = json_object_array_get_idx(hooks, i);

		sample(name, LABELS("hook", json_text_at(hook, "name")),
		       json_number_at(hook, "missed"));
	}
}

static void print_profiles(json_object *profiles)
{
	const char *name = declare_metric("profile_state", "The state of each driver profile.");

	for (size_t i = 0; i < json_length(profiles); i++) {
		json_object *profile = json_object_array_get_idx(profiles, i);

		sample(name,
		       LABELS("profile", json_text_at(profile, "name"), "source",
			      json_text_at(profile, "source"), "state",
			      json_text_at(profile, "state")),
		       1);
	}
}

/* Two exceptions may give the same reason. */
static void print_per_exception(const char *name, json_object *exceptions, const char *key)
{
	for (size_t i = 0; i < json_length(exceptions); i++) {
		json_object *exception = json_object_array_get_idx(exceptions, i);
		char position[24];

		snprintf(position, sizeof(position), "%zu", i + 1);
		sample(name,
		       LABELS("exception", position, "reason", json_text_at(exception, "reason")),
		       json_number_at(exception, key));
	}
}

void metrics_print(json_object *status)
{
	sample(declare_metric("up", "Whether the daemon answers."), NULL, status != NULL);
	sample(declare_metric("live", "Whether it monitors, with all that the policy requires."),
	       NULL, json_flag_at(status, "live"));
	sample(declare_metric("status_timestamp_seconds", "When these figures were taken."), NULL,
	       time(NULL));
	if (!status)
		return;
	sample(declare_metric("build_info", "The version of the daemon."),
	       LABELS("version", json_text_at(status, "version")), 1);
	print_modes(declare_metric("mode", "The mode in force."), json_text_at(status, "mode"));
	print_modes(declare_metric("requested_mode", "The mode that the policy asks for."),
		    json_text_at(status, "requested_mode"));
	print_modes(
		declare_metric("strongest_mode", "The strongest mode in force for any violation."),
		json_text_at(status, "strongest_mode"));
	print_modes(declare_metric("requested_strongest_mode",
				   "The strongest that the policy asks for."),
		    json_text_at(status, "requested_strongest_mode"));
	for (size_t i = 0; i < ARRAY_SIZE(gauges); i++)
		sample(declare_metric(gauges[i].name, gauges[i].help), NULL,
		       json_number_at(status, gauges[i].path));
	print_set(declare_metric("coverage_lost", "Each present cause of lost coverage."), "cause",
		  json_at(status, "coverage.lost"));
	print_set(declare_metric("requirement_unmet",
				 "Each requirement of the policy that is not met."),
		  "requirement", json_at(status, "unmet_requirements"));
	print_counters(json_at(status, "counters"));
	print_hooks(json_at(status, "hooks"));
	print_profiles(json_at(status, "profiles"));
	print_per_exception(
		declare_metric("exception_hits_total", "Offending calls that it let pass."),
		json_at(status, "exceptions"), "hits");
	print_per_exception(declare_metric("exception_active", "Whether the exception can match."),
			    json_at(status, "exceptions"), "active");
}
