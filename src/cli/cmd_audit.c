// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "audit/pages.h"
#include "audit/progress.h"
#include "audit/report_files.h"
#include "audit/watch.h"
#include "base/log.h"
#include "base/terminal.h"
#include "base/util.h"
#include "cli/commands.h"
#include "daemon/options.h"
#include "heap/heap_audit.h"
#include "kernel/preflight.h"

/* kvfree_rcu() keeps a batch for 5 s, and no process can hurry it. */
#define DEFAULT_SETTLE_NS (7 * NS_PER_SECOND)
#define MAX_SECONDS	  (366 * 24 * 3600)

static struct audit_options audit = { .settle_ns = DEFAULT_SETTLE_NS, .fail_on = SEVERITY_LOW };
static struct report_files files;
static bool has_settle;
static bool has_fail_on;

static void audit_heap(struct outcome *outcome, const char *btf_path)
{
	auto_json json_object *heap = json_object_new_object();
	struct error error;

	progress_show("Measuring the allocators");

	int result = heap_audit(btf_path, heap, &error);

	progress_clear();
	if (result < 0) {
		outcome_add_gap(outcome, "heap", "%s", error.text);
		return;
	}
	json_set(outcome->report, "heap", json_object_get(heap));
	outcome->has_findings |= result;
	if (!result && strcmp(json_text_at(heap, "freelist_randomization"), "effective") != 0)
		outcome_add_gap(outcome, "heap", "freelist randomization is inconclusive: %s",
				json_text_at(heap, "reason"));
}

static void audit_once(struct outcome *outcome)
{
	/* Pages first: the heap audit's workload would reuse the freed ones. */
	pages_audit(outcome, audit.daemon.kernel.btf_path);
	if (audit.heap)
		audit_heap(outcome, audit.daemon.kernel.btf_path);
}

static void run_audit(struct outcome *outcome)
{
	struct error error;

	if (report_files_open(&files, &error) || preflight_machine(&error))
		outcome_add_gap(outcome, "cannot_audit", "%s", error.text);
	else if (!is_administrator())
		outcome_add_gap(outcome, "cannot_audit",
				"not root: run dmguard audit as root, for example with sudo");
	else if (audit.watches)
		watch_audit(outcome, &audit);
	else
		audit_once(outcome);
}

static void print_outcome(const struct outcome *outcome)
{
	json_object *heap = json_at(outcome->report, "heap");

	if (audit.as_json)
		print_json(outcome->report);
	else if (audit.watches)
		watch_print(outcome);
	else
		pages_print(outcome);
	if (heap && !audit.as_json) {
		print_line("%s", "");
		heap_print(heap);
	}
	outcome_log_gaps(outcome);
}

static int cmd_audit(void)
{
	struct outcome outcome = outcome_begin(audit.watches ? "watch" : "page-tables");
	struct error error;

	run_audit(&outcome);

	int status = outcome_conclude(&outcome);

	print_outcome(&outcome);
	if (report_files_write(&files, outcome.report, &error)) {
		log_line("%s", error.text);
		status = outcome.has_findings ? status : EXIT_INCOMPLETE;
	}
	json_object_put(outcome.report);
	return status;
}

static int parse_seconds(const struct option_spec *option, const char *value, struct error *error)
{
	char *end;
	double seconds = strtod(value, &end);

	if (end == value || *end || value[strspn(value, "0123456789.")] || seconds > MAX_SECONDS)
		return error_set(error, "--%s takes a number of seconds up to %d, not \"%s\"",
				 option->name, MAX_SECONDS, value);
	*(uint64_t *)option->destination = (uint64_t)(seconds * NS_PER_SECOND);
	return 0;
}

static int parse_severity(const struct option_spec *option, const char *value, struct error *error)
{
	int severity = severity_by_name(value);

	if (severity < 0)
		return error_set(error, "--fail-on takes low, medium or high, not \"%s\"", value);
	*(enum severity *)option->destination = severity;
	return 0;
}

/* Each of these two names one such option that was given, or returns NULL. */
static const char *option_for_own_monitor(void)
{
	if (audit.daemon.policy_path)
		return "policy";
	if (audit.daemon.profiles.count)
		return "profile";
	if (audit.daemon.profiles.btfs.count)
		return "module-btf";
	return audit.daemon.kernel.kprobes ? "kprobes" : NULL;
}

static const char *option_for_watch(void)
{
	if (has_fail_on)
		return "fail-on";
	if (audit.debug_paths.count)
		return "debug-info";
	if (has_settle)
		return "settle";
	return audit.daemon.has_mode ? "mode" : option_for_own_monitor();
}

static int take_command(char **command, struct error *error)
{
	if (*command && audit.watches)
		return error_set(error, "give either --watch or a command, not both");
	if (*command) {
		audit.command = command;
		audit.watches = true;
	}
	if (!audit.watches && option_for_watch())
		return error_set(error, "--%s needs --watch SECONDS or -- COMMAND",
				 option_for_watch());
	if (audit.watches && audit.heap)
		return error_set(error, "--heap goes with neither --watch nor a command");
	audit.fails_on_habits = has_fail_on && audit.fail_on == SEVERITY_LOW;
	audit.own_monitor_option = option_for_own_monitor();
	return 0;
}

static const struct option_spec options[] = {
	{ .help = "By itself it walks the page tables of every process, once. With --watch or a\n"
		  "command it attaches the full monitor for that long, or follows a running dmguardd.\n"
		  "A command that fails gives its own status where the audit would give 0." },
	OPTION_JSON(audit.as_json, "one JSON object. A command's output goes to standard error"),
	{ "json-file", "FILE", .text = &files.paths[REPORT_JSON],
	  .help = "Also write the report to FILE as JSON." },
	{ "junit", "FILE", .text = &files.paths[REPORT_JUNIT], .help = "The same as JUnit XML." },
	{ "sarif", "FILE", .text = &files.paths[REPORT_SARIF], .help = "The same as SARIF." },
	{ "source-root", "FOLDER", .text = &files.source_root,
	  .help = "These two name source files from FOLDER, not from the working one." },
	{ "heap", .given = &audit.heap,
	  .help = "Also measure how predictable the kernel's allocators are." },
	{ "watch", "SECONDS", .given = &audit.watches, .parse = parse_seconds,
	  .destination = &audit.watch_ns, .help = "Watch for that long, in place of the walk." },
	OPTION_BTF(audit.daemon.kernel.btf_path),
	OPTION_VERBOSE,
	{ .help = "With --watch or a command:" },
	{ "fail-on", "SEVERITY", .given = &has_fail_on, .parse = parse_severity,
	  .destination = &audit.fail_on,
	  .help = "The least that exits 1: low, medium or high. The default is low,\n"
		  "less the notes on what correct drivers do on purpose." },
	{ "settle", "SECONDS", .given = &has_settle, .parse = parse_seconds,
	  .destination = &audit.settle_ns,
	  .help = "How long to wait for late frees afterwards. The default is 7." },
	OPTION_DEBUG_INFO(audit.debug_paths),
	OPTIONS_OF_MONITOR(audit.daemon),
	{},
};

COMMAND(audit, cmd_audit,
	.synopsis = "[--json] [--heap] [OPTION]... [--watch SECONDS | -- COMMAND...]",
	.summary =
		"Look for dangling mappings, with no daemon. Exits 1 with findings, 2 if it cannot tell.",
	.options = options, .takes_command = true, .finish = take_command);
