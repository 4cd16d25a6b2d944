// SPDX-License-Identifier: GPL-2.0
#include <string.h>
#include <sys/utsname.h>

#include "base/names.h"
#include "base/util.h"
#include "cli/commands.h"
#include "daemon/options.h"
#include "daemon/status.h"
#include "kernel/preflight.h"
#include "monitor/mode_check.h"

static bool as_json;
static const char *btf_path;

static void add_mode(json_object *probe, enum dmg_mode mode, const char *reason, const char *limit)
{
	json_object *entry = json_object_new_object();

	json_set_text(entry, "name", mode_names[mode]);
	json_set_flag(entry, "available", !reason);
	if (reason)
		json_set_text(entry, "reason", reason);
	else if (limit)
		json_set_text(entry, "limit", limit);
	json_append(probe, "modes", entry);
}

static void probe_mode(json_object *probe, const struct kernel *kernel, enum dmg_mode mode)
{
	struct error error;
	struct hook_plan plan;

	plan_hooks(&plan, kernel, mode, 0);

	const struct hook *missing = plan_fatal_gap(&plan);

	if (missing) {
		snprintf(error.text, sizeof(error.text), "%.60s cannot be watched, since %.400s",
			 missing->function, hook_error(missing).text);
		add_mode(probe, mode, error.text, NULL);
	} else if (mode_check_planned(mode, kernel, &plan, &error)) {
		add_mode(probe, mode, error.text, NULL);
	} else if (plan_lacks_denial(&plan)) {
		error_set(&error, "holders are killed and not denied the device, since %s",
			  hook_error(&plan.all[DMG_HOOK_LSM_OPEN]).text);
		add_mode(probe, mode, NULL, error.text);
	} else {
		add_mode(probe, mode, NULL, kernel->btf_path ? LOST_WITHOUT_BTF : NULL);
	}
}

/* Contain mode has every hook but the gate's. */
static void probe_hooks(json_object *probe, const struct kernel *kernel)
{
	struct hook_plan plan;

	plan_hooks(&plan, kernel, DMG_MODE_CONTAIN, 0);
	for (int id = 0; id < DMG_HOOK_COUNT; id++)
		if (hook_specs[id].group != GROUP_GATE)
			json_append(probe, "hooks", status_describe_hook(id, &plan.all[id]));
}

static json_object *probe_kernel(void)
{
	json_object *probe = json_object_new_object();
	auto_kernel struct kernel kernel = {};
	struct error error;
	struct utsname system = {};
	int err = kernel_open(&kernel, btf_path, &error);

	uname(&system);
	json_set_number(probe, "schema", STATUS_SCHEMA);
	json_set_text(probe, "kernel", system.release);
	json_set_text(probe, "architecture", system.machine);
	json_set_number(probe, "page_size", getpagesize());
	json_set_flag(probe, "as_root", is_administrator());
	json_set(probe, "hooks", json_object_new_array());
	if (!err)
		probe_hooks(probe, &kernel);
	err = err ?: preflight_machine(&error) ?: preflight_kernel(&kernel, &error);
	for (int mode = 0; mode < DMG_MODE_COUNT; mode++) {
		if (err)
			add_mode(probe, mode, error.text, NULL);
		else
			probe_mode(probe, &kernel, mode);
	}
	return probe;
}

static void print_probe(json_object *probe)
{
	json_object *hooks = json_at(probe, "hooks");
	json_object *modes = json_at(probe, "modes");

	print_line("Linux %s on %s, with pages of %s bytes", json_text_at(probe, "kernel"),
		   json_text_at(probe, "architecture"), json_text_at(probe, "page_size"));
	puts("");
	for (size_t i = 0; i < json_length(hooks); i++) {
		json_object *hook = json_object_array_get_idx(hooks, i);

		print_line("%-18s %-30s %s%s%s", json_text_at(hook, "name"),
			   json_text_at(hook, "function"),
			   json_text_at(hook, json_at(hook, "by") ? "by" : "state"),
			   json_at(hook, "reason") ? ": " : "", json_text_at(hook, "reason"));
	}
	if (json_length(hooks))
		puts("");
	for (size_t i = 0; i < json_length(modes); i++) {
		json_object *mode = json_object_array_get_idx(modes, i);
		const char *yes = json_at(mode, "limit") ? "yes, but " : "yes";

		print_styled(json_at(mode, "reason") ? STYLE_WARNING : STYLE_GOOD, "%-8s %s%s%s",
			     json_text_at(mode, "name"),
			     json_at(mode, "reason") ? "no, since " : yes,
			     json_text_at(mode, "reason"), json_text_at(mode, "limit"));
	}
	if (!json_flag_at(probe, "as_root"))
		puts("\nOnly root can see whether the kernel would admit the BPF programs.");
}

static int cmd_probe(void)
{
	auto_json json_object *probe = probe_kernel();
	json_object *audit = json_object_array_get_idx(json_at(probe, "modes"), DMG_MODE_AUDIT);

	if (as_json)
		print_json(probe);
	else
		print_probe(probe);
	return json_at(audit, "reason") ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const struct option_spec options[] = {
	OPTION_JSON(as_json, "one JSON object"),
	OPTION_BTF(btf_path),
	{ .help = "Only root can see whether the kernel would admit the BPF programs.\n"
		  "Exits 0 if audit mode is possible, and else 1." },
	{},
};

COMMAND(probe, cmd_probe, .synopsis = "[--json] [--btf FILE]",
	.summary = "Show what this kernel gives each hook and mode. Changes nothing.",
	.options = options);
