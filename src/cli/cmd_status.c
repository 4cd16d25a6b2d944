// SPDX-License-Identifier: GPL-2.0
#include <errno.h>

#include "base/control_socket.h"
#include "base/log.h"
#include "base/util.h"
#include "cli/commands.h"
#include "cli/metrics.h"
#include "cli/status_text.h"

static bool as_json;
static bool as_metrics;

static const char *why_not_live(int daemon, json_object *status)
{
	if (daemon < 0)
		return control_failure(daemon);
	if (!status)
		return "dmguardd does not answer: see whether it is stopped or stuck";
	if (json_length(json_at(status, "unmet_requirements")))
		return "the monitor is not live: it lacks coverage that the policy requires";
	return json_flag_at(status, "live") ? NULL : "the monitor is not live";
}

static int cmd_status(void)
{
	auto_close int daemon = control_connect(CONTROL_STATUS);
	auto_json json_object *status = daemon < 0 ? NULL : json_object_from_fd(daemon);
	const char *reason = why_not_live(daemon, status);

	/* A user without access to the socket cannot tell whether the daemon is down. */
	if (as_metrics && daemon != -EACCES) {
		metrics_print(status);
		return EXIT_SUCCESS;
	}
	if (as_json && reason) {
		status = status ?: json_object_new_object();
		json_set_flag(status, "live", false);
		json_set_text(status, "reason", reason);
	}
	if (as_json)
		print_json(status);
	else if (status)
		status_print(status);
	if (reason)
		log_line("%s", reason);
	return reason ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int check_format(char **operands __attribute__((unused)), struct error *error)
{
	return as_json && as_metrics ?
		       error_set(error, "give only one of --json and --prometheus") :
		       0;
}

static const struct option_spec options[] = {
	{ .help = "Shows the mode, coverage, hooks, profiles, exceptions, table, quarantine and counters,\n"
		  "after the daemon has written all that is pending. Needs root." },
	OPTION_JSON(as_json, "one JSON object"),
	{ "prometheus", .given = &as_metrics,
	  .help = "Print metrics, as for node_exporter's textfile collector. Without a\n"
		  "daemon they say dmguard_up 0, and the exit status is still 0." },
	{},
};

COMMAND(status, cmd_status, .synopsis = "[--json | --prometheus]",
	.summary = "Show the running monitor. Exits 0 only when it is live.", .options = options,
	.finish = check_format);
