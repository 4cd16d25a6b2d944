// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "audit/pages.h"
#include "audit/progress.h"
#include "audit/watch.h"
#include "base/terminal.h"
#include "base/util.h"
#include "cli/commands.h"
#include "heap/heap_audit.h"
#include "kernel/preflight.h"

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

static void audit_once(struct outcome *outcome, const struct audit_options *options)
{
	/* Pages first: the heap audit's load would take the free ones for itself. */
	pages_audit(outcome, options->daemon.kernel.btf_path);
	if (options->heap)
		audit_heap(outcome, options->daemon.kernel.btf_path);
}

static void run_audit(struct outcome *outcome, const struct audit_options *options)
{
	struct error error;

	if (preflight_machine(&error))
		outcome_add_gap(outcome, "cannot_audit", "%s", error.text);
	else if (!is_administrator())
		outcome_add_gap(outcome, "cannot_audit",
				"not root: run dmguard audit as root, for example with sudo");
	else if (options->watches)
		watch_audit(outcome, options);
	else
		audit_once(outcome, options);
}

static void print_outcome(const struct outcome *outcome, const struct audit_options *options)
{
	json_object *heap = json_at(outcome->report, "heap");

	if (options->as_json)
		print_json(outcome->report);
	else if (options->watches)
		watch_print(outcome);
	else
		pages_print(outcome);
	if (heap && !options->as_json) {
		print_line("%s", "");
		heap_print(heap);
	}
	outcome_log_gaps(outcome);
}

static int cmd_audit(int argc, char **argv)
{
	struct audit_options options;

	if (audit_options_parse(argc, argv, &options))
		return EXIT_USAGE;

	struct outcome outcome = outcome_begin(options.watches ? "watch" : "page-tables");

	run_audit(&outcome, &options);

	int status = outcome_conclude(&outcome);

	print_outcome(&outcome, &options);
	json_object_put(outcome.report);
	return status;
}

COMMAND(audit, cmd_audit, "[--json] [--heap] [OPTION]... [--watch SECONDS | -- COMMAND...]",
	"Look for dangling mappings, with no daemon. Exits 1 with findings, 2 if it cannot tell.",
	"By itself it walks the page tables of every process, once. With --watch or a\n"
	"command it attaches the full monitor for that long, or follows a running dmguardd.\n"
	"A command that fails gives its own status where the audit would give 0.\n"
	"\n"
	"  --json              print one JSON object; a command's output goes to standard error\n"
	"  --heap              also measure how predictable the kernel's allocators are\n"
	"  --btf FILE          on a kernel without BTF of its own, take it from FILE\n"
	"  --verbose           show what libbpf and the verifier say\n"
	"\n"
	"With --watch or a command:\n"
	"  --fail-on SEVERITY  the least that exits 1: low (the default), medium or high\n"
	"  --settle SECONDS    how long to wait for late frees afterwards (default: 7)\n"
	"  --mode MODE, --policy FILE, --profile FILE, --module-btf MODULE=FILE, --kprobes\n"
	"                      as for dmguardd\n");
