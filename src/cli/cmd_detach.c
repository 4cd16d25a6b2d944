// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "base/control_socket.h"
#include "base/log.h"
#include "base/util.h"
#include "cli/commands.h"
#include "daemon/daemon.h"

/* A daemon that is still loading its programs answers only afterwards. */
#define PATIENCE_NS (120 * NS_PER_SECOND)

/* Returns the control lock, once no daemon holds it. */
static int end_daemon(bool *asked)
{
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
	int lock;

	do {
		auto_close int daemon = control_connect(CONTROL_DETACH);

		*asked |= daemon >= 0;
		lock = control_lock();
	} while (lock == -EWOULDBLOCK && clock_ns(CLOCK_MONOTONIC) < deadline);
	return lock;
}

static int cmd_detach(int argc, char **argv)
{
	bool as_json = argc == 2 && !strcmp(argv[1], "--json");
	bool asked = false, found = false;

	if (argc > 1 && !as_json)
		return fail(EXIT_USAGE, "usage: dmguard detach [--json]");
	if (geteuid())
		return fail(EXIT_FAILURE, "only root may detach the monitor: run this with sudo");

	bool makes_directory = access(RUN_DIRECTORY, F_OK) != 0;
	auto_close int lock = end_daemon(&asked);

	if (lock == -EWOULDBLOCK)
		return fail(EXIT_FAILURE, "dmguardd does not end: kill it, and run this again");
	if (lock < 0)
		return fail(EXIT_FAILURE, "cannot use " RUN_DIRECTORY ": %s", strerror(-lock));
	if (daemon_detach_orphan(&found))
		return EXIT_FAILURE;
	control_remove();
	if (makes_directory && !found)
		control_remove_directory();

	auto_json json_object *result = json_object_new_object();

	json_set_flag(result, "detached", asked || found);
	if (as_json)
		print_json(result);
	else
		print_line("%s", asked || found ? "detached" : "nothing was attached");
	return EXIT_SUCCESS;
}

COMMAND(detach, cmd_detach, "[--json]", "End the daemon, if there is one, and detach the monitor.",
	"Alerts that no daemon has read are first written to the log. Needs root.\n"
	"Exits 0 when nothing is attached any more, even if nothing was.\n"
	"\n"
	"  --json   Print one JSON object.\n");
