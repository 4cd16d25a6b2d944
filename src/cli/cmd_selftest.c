// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "base/control_socket.h"
#include "base/log.h"
#include "base/util.h"
#include "cli/commands.h"
#include "daemon/status.h"
#include "kernel/preflight.h"

#define EXIT_UNTESTED 2

static json_object *ask_daemon(int daemon)
{
	json_object *status = json_object_from_fd(daemon);

	if (!status)
		log_line("dmguardd does not answer: see whether it is stopped or stuck");
	return status;
}

/* A monitor of its own only reports, and nobody reads it. */
static json_object *test_alone(const char *btf_path)
{
	const struct monitor_options options = { .btf_path = btf_path };
	const struct policy policy = policy_defaults();
	struct monitor *monitor = NULL;
	struct error error;
	json_object *status = NULL;

	if (preflight() || monitor_start(&monitor, &options, &policy, DMG_MODE_AUDIT, &error))
		return NULL;
	if (!monitor_selftest(monitor)) {
		status = json_object_new_object();
		status_add_hooks(status, monitor);
	}
	monitor_free(monitor);
	return status;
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
		const char *outcome = json_text_at(hook, "selftest");

		if (!strcmp(outcome, "untried") && json_at(hook, "reason"))
			outcome = json_text_at(hook, "state");
		untried += !strcmp(outcome, "untried");
		print_styled(json_at(hook, "reason") ? STYLE_BAD : STYLE_PLAIN, "%-8s %-18s %s%s%s",
			     outcome, json_text_at(hook, "name"), json_text_at(hook, "function"),
			     json_at(hook, "reason") ? ": " : "", json_text_at(hook, "reason"));
	}
	print_line(
		"%zu fired, %zu lost, and %zu untried for want of a driver or device that calls them",
		json_length(hooks) - untried - count_lost(hooks), count_lost(hooks), untried);
}

static int cmd_selftest(int argc, char **argv)
{
	struct kernel_options options;

	if (parse_kernel_options(argc, argv, &options))
		return EXIT_USAGE;

	auto_close int daemon = control_connect(CONTROL_SELFTEST);
	auto_json json_object *status =
		daemon < 0 ? test_alone(options.btf_path) : ask_daemon(daemon);
	json_object *hooks = json_at(status, "hooks");

	if (!hooks)
		return EXIT_UNTESTED;

	auto_json json_object *result = json_object_new_object();

	json_set_number(result, "schema", STATUS_SCHEMA);
	json_set_flag(result, "passed", !count_lost(hooks));
	json_set(result, "hooks", json_object_get(hooks));
	if (options.as_json)
		print_json(result);
	else
		print_hooks(hooks);
	return count_lost(hooks) ? EXIT_FAILURE : EXIT_SUCCESS;
}

COMMAND(selftest, cmd_selftest, "[--json] [--btf FILE]",
	"Make the hooks fire. Exits 1 if one is missing or silent.",
	KERNEL_OPTIONS_HELP
	"\n"
	"Tests the daemon's hooks, or without a daemon attaches a monitor for the moment.\n"
	"Needs root. Exits 2 if it could not test.\n");
