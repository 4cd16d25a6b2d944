// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <string.h>

#include "base/control_socket.h"
#include "base/log.h"
#include "base/util.h"
#include "cli/commands.h"
#include "cli/metrics.h"
#include "cli/status_text.h"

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

static int cmd_status(int argc, char **argv)
{
	bool as_json = argc == 2 && !strcmp(argv[1], "--json");
	bool as_metrics = argc == 2 && !strcmp(argv[1], "--prometheus");

	if (argc > 1 && !as_json && !as_metrics)
		return fail(EXIT_USAGE, "usage: dmguard status [--json | --prometheus]");

	auto_close int daemon = control_connect(CONTROL_STATUS);
	auto_json json_object *status = daemon < 0 ? NULL : json_object_from_fd(daemon);
	const char *reason = why_not_live(daemon, status);

	/* Whoever may not ask cannot say that the daemon is down. */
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
	return reason ? fail(EXIT_FAILURE, "%s", reason) : EXIT_SUCCESS;
}

COMMAND(status, cmd_status, "[--json | --prometheus]",
	"Show the running monitor. Exits 0 only when it is live.",
	"Shows the mode, coverage, hooks, profiles, exceptions, table, quarantine and counters,\n"
	"after the daemon has written all that is pending. Needs root.\n"
	"\n"
	"  --json         Print one JSON object.\n"
	"  --prometheus   Print metrics, as for node_exporter's textfile collector. Without a\n"
	"                 daemon they say dmguard_up 0, and the exit status is still 0.\n");
