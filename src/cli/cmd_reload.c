// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "base/control_socket.h"
#include "base/log.h"
#include "base/util.h"
#include "cli/commands.h"

static int cmd_reload(int argc, char **argv)
{
	bool as_json = argc == 2 && !strcmp(argv[1], "--json");

	if (argc > 1 && !as_json)
		return fail(EXIT_USAGE, "usage: dmguard reload [--json]");

	auto_close int daemon = control_connect(CONTROL_RELOAD);

	if (daemon < 0)
		return fail(EXIT_FAILURE, "%s", control_failure(daemon));

	auto_json json_object *record = json_object_from_fd(daemon);
	const char *message = json_text_at(record, "message");

	if (!record)
		return fail(EXIT_FAILURE,
			    "dmguardd does not answer: see whether it has ended or is stuck");
	if (as_json)
		print_json(record);
	if (strcmp(json_text_at(record, "dmguard.kind"), "policy") != 0)
		return fail(EXIT_USAGE, "%s", message);
	if (!as_json)
		print_line("%s", message);
	return EXIT_SUCCESS;
}

COMMAND(reload, cmd_reload, "[--json]", "Have the daemon read its policy and profiles again.",
	"The monitor runs on meanwhile. Needs root. Exits 2, and says why, if the old policy stays\n"
	"in force, and 1 if no daemon answers.\n"
	"\n"
	"  --json   Print the record that the daemon wrote to its log.\n");
