// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "base/control_socket.h"
#include "base/log.h"
#include "base/util.h"
#include "cli/commands.h"
#include "daemon/options.h"
#include "daemon/status.h"
#include "kernel/preflight.h"

#define EXIT_UNTESTED 2

static bool as_json;
static struct monitor_options kernel_options;

/* The monitor runs in audit mode and nobody reads its alerts, so it affects no process. */
static int test_without_daemon(json_object **status, struct error *error)
{
	const struct policy policy = policy_defaults();
	struct monitor *monitor = NULL;
	int err = preflight(error);

	err = err ?: monitor_start(&monitor, &kernel_options, &policy, DMG_MODE_AUDIT, error);
	err = err ?: monitor_selftest(monitor, error);
	if (!err) {
		*status = json_object_new_object();
		status_add_hooks(*status, monitor);
	}
	monitor_free(monitor);
	return err;
}

static int run_selftest(json_object **status, struct error *error)
{
	auto_close int daemon = control_connect(CONTROL_SELFTEST);

	if (daemon < 0)
		return test_without_daemon(status, error);
	*status = json_object_from_fd(daemon);
	if (!*status)
		return error_set(error,
				 "dmguardd does not answer: see whether it is stopped or stuck");
	return 0;
}

static size_t count_lost(json_object *hooks)
{
	size_t lost = 0;

	for (size_t i = 0; i < json_length(hooks); i++)
		lost += json_at(json_object_array_get_idx(hooks, i), "reason") != NULL;
	return lost;
}

static void print_hooks(json_object *hooks)
{
	size_t untried = 0;

	for (size_t i = 0; i < json_length(hooks); i++) {
		json_object *hook = json_object_array_get_idx(hooks, i);
		const char *result = json_text_at(hook, "selftest");

		if (!strcmp(result, "untried") && json_at(hook, "reason"))
			result = json_text_at(hook, "state");
		untried += !strcmp(result, "untried");
		print_styled(json_at(hook, "reason") ? STYLE_BAD : STYLE_PLAIN, "%-8s %-18s %s%s%s",
			     result, json_text_at(hook, "name"), json_text_at(hook, "function"),
			     json_at(hook, "reason") ? ": " : "", json_text_at(hook, "reason"));
	}
	print_line(
		"%zu fired, %zu lost, and %zu untried for want of a driver or device that calls them",
		json_length(hooks) - untried - count_lost(hooks), count_lost(hooks), untried);
}

static int cmd_selftest(void)
{
	auto_json json_object *status = NULL;
	struct error error;

	if (run_selftest(&status, &error)) {
		log_line("%s", error.text);
		return EXIT_UNTESTED;
	}

	json_object *hooks = json_at(status, "hooks");

	if (!hooks)
		return EXIT_UNTESTED;

	auto_json json_object *result = json_object_new_object();

	json_set_number(result, "schema", STATUS_SCHEMA);
	json_set_flag(result, "passed", !count_lost(hooks));
	json_set(result, "hooks", json_object_get(hooks));
	if (as_json)
		print_json(result);
	else
		print_hooks(hooks);
	return count_lost(hooks) ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const struct option_spec options[] = {
	OPTION_JSON(as_json, "one JSON object"),
	OPTION_BTF(kernel_options.btf_path),
	{ .help = "Tests the daemon's hooks, or without a daemon attaches a monitor for the moment.\n"
		  "Needs root. Exits 2 if it could not test." },
	{},
};

COMMAND(selftest, cmd_selftest, .synopsis = "[--json] [--btf FILE]",
	.summary = "Make the hooks fire. Exits 1 if one is missing or silent.", .options = options);
