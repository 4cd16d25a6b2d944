// SPDX-License-Identifier: GPL-2.0
#include "cli/status_text.h"

#include <inttypes.h>
#include <string.h>

#include "base/json_list.h"
#include "base/terminal.h"
#include "base/util.h"

static void print_hooks(json_object *hooks)
{
	size_t working = 0;
	size_t on_kprobes = 0;

	for (size_t i = 0; i < json_length(hooks); i++) {
		json_object *hook = json_object_array_get_idx(hooks, i);

		working += !json_at(hook, "reason");
		on_kprobes += !strcmp(json_text_at(hook, "by"), "kprobe");
	}
	print_line("hooks       %zu of %zu working, %zu on kprobes", working, json_length(hooks),
		   on_kprobes);
	for (size_t i = 0; i < json_length(hooks); i++) {
		json_object *hook = json_object_array_get_idx(hooks, i);

		if (json_at(hook, "reason"))
			print_styled(STYLE_WARNING, "  %s on %s: %s", json_text_at(hook, "name"),
				     json_text_at(hook, "function"), json_text_at(hook, "reason"));
		else if (json_number_at(hook, "missed"))
			print_line("  %s on %s: %s events missed", json_text_at(hook, "name"),
				   json_text_at(hook, "function"), json_text_at(hook, "missed"));
	}
}

static void print_texts(const char *label, json_object *texts)
{
	for (size_t i = 0; i < json_length(texts); i++)
		print_line("  %s%s", label, json_text_in(texts, i));
}

static void print_gpus(json_object *profiles, json_object *gpus)
{
	for (size_t i = 0; i < json_length(profiles); i++) {
		json_object *profile = json_object_array_get_idx(profiles, i);

		if (strcmp(json_text_at(profile, "state"), "waiting") != 0)
			print_line("profile     %s is %s%s%s", json_text_at(profile, "name"),
				   json_text_at(profile, "state"),
				   json_at(profile, "reason") ? ": " : "",
				   json_text_at(profile, "reason"));
	}
	for (size_t i = 0; i < json_length(gpus); i++) {
		json_object *gpu = json_object_array_get_idx(gpus, i);

		print_line("gpu         %s, driver %s", json_text_at(gpu, "device"),
			   json_text_at(gpu, "driver"));
		print_texts("covered      ", json_at(gpu, "covered"));
		print_texts("not covered  ", json_at(gpu, "not_covered"));
	}
}

static void print_untranslated(json_object *devices)
{
	if (json_length(devices))
		print_styled(STYLE_WARNING,
			     "dma         not watched for these, since no IOMMU translates it");
	for (size_t i = 0; i < json_length(devices); i++) {
		json_object *device = json_object_array_get_idx(devices, i);

		print_line("  %s, driver %s", json_text_at(device, "device"),
			   json_text_at(device, "driver"));
	}
}

/* A daemon of version 0.1 has no policy rules, and reports only the overall modes. */
static const char *mode_at(json_object *status, const char *with_rules, const char *overall)
{
	return json_text_at(status, json_at(status, with_rules) ? with_rules : overall);
}

static const char *strongest_mode(json_object *status)
{
	return mode_at(status, "strongest_mode", "mode");
}

static void print_monitor(json_object *status)
{
	const char *mode = json_text_at(status, "mode");
	const char *strongest = strongest_mode(status);
	const char *requested = mode_at(status, "requested_strongest_mode", "requested_mode");
	bool live = json_flag_at(status, "live");

	print_part(STYLE_PLAIN, "monitor     ");
	print_part(live ? STYLE_GOOD : STYLE_BAD, "%s", live ? "live" : "not live");
	print_line(" in %s mode (pid %s, version %s)", mode, json_text_at(status, "pid"),
		   json_text_at(status, "version"));
	print_texts("          unmet requirement: ", json_at(status, "unmet_requirements"));
	if (strcmp(strongest, requested) != 0)
		print_styled(STYLE_WARNING, "            fell back from %s mode", requested);
	if (strcmp(mode, strongest) != 0)
		print_line("            some rules give %s mode", strongest);
	if (strcmp(strongest, "audit") != 0 && !json_flag_at(status, "denies_devices"))
		print_styled(STYLE_WARNING,
			     "            kills holders, but cannot deny them the device");
	if (json_flag_at(status, "pinned"))
		print_line("pinned      yes: the hooks outlive the daemon");
	else
		print_line("pinned      no: the hooks end with the daemon");
	if (json_at(status, "resumed") && strcmp(json_text_at(status, "resumed"), "no") != 0)
		print_line("            what an earlier daemon left was %s",
			   json_text_at(status, "resumed"));
	if (json_at(status, "policy.path"))
		print_line("policy      %s", json_text_at(status, "policy.path"));
	if (json_at(status, "log.path"))
		print_line("log         %s", json_text_at(status, "log.path"));
}

static void print_coverage(json_object *lost)
{
	print_part(STYLE_PLAIN, "coverage    ");
	print_styled(json_length(lost) ? STYLE_WARNING : STYLE_GOOD, "%s",
		     json_length(lost) ? "lost" : "complete");
	print_texts("", lost);
}

static void print_exception(json_object *exception)
{
	static const char *const keys[] = { "module", "function",    "executable", "user",
					    "cgroup", "fingerprint", "expires" };
	int64_t hits = json_number_at(exception, "hits");

	print_part(STYLE_PLAIN, "exception   %" PRId64 " hit%s", hits, hits == 1 ? "" : "s");
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (*json_text_at(exception, keys[i]))
			print_part(STYLE_PLAIN, ", %s %s", keys[i],
				   json_text_at(exception, keys[i]));
	if (!json_flag_at(exception, "active"))
		print_part(STYLE_WARNING, " (not active, since %s)",
			   json_text_at(exception, "why_inactive"));
	print_line(": %s", json_text_at(exception, "reason"));
}

static double percent(int64_t used, int64_t limit)
{
	return limit > 0 ? 100.0 * (double)used / (double)limit : 0;
}

static void print_sizes(json_object *status)
{
	int64_t chunks = json_number_at(status, "tables.chunks");
	int64_t limit = json_number_at(status, "tables.chunk_limit");
	int64_t held = json_number_at(status, "quarantine.pages");
	int64_t kept = json_number_at(status, "quarantine.kept_for_good");

	print_line("table       %" PRId64 " of %" PRId64 " chunks, in %s spaces (%.0f%% full)",
		   chunks, limit, json_text_at(status, "tables.spaces"), percent(chunks, limit));
	if (held || kept || !strcmp(strongest_mode(status), "block"))
		print_line("quarantine  %" PRId64 " of %s pages, and %" PRId64 " kept for good",
			   held, json_text_at(status, "quarantine.limit"), kept);
	else
		print_line("quarantine  empty");
	print_line("memory      %" PRId64 " KiB in the kernel",
		   json_number_at(status, "memory.kernel_bytes") / 1024);
}

void status_print(json_object *status)
{
	json_object *exceptions = json_at(status, "exceptions");
	json_object *counters = json_at(status, "counters");

	print_monitor(status);
	print_coverage(json_at(status, "coverage.lost"));
	print_hooks(json_at(status, "hooks"));
	print_untranslated(json_at(status, "untranslated_devices"));
	print_gpus(json_at(status, "profiles"), json_at(status, "gpus"));
	for (size_t i = 0; i < json_length(exceptions); i++)
		print_exception(json_object_array_get_idx(exceptions, i));
	print_sizes(status);
	print_line("counters");
	if (!json_object_is_type(counters, json_type_object))
		return;
	json_object_object_foreach(counters, name, value)
		print_line("  %-22s %s", name, json_object_get_string(value) ?: "");
}
