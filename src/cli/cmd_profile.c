// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>

#include "base/control_socket.h"
#include "base/log.h"
#include "base/util.h"
#include "cli/commands.h"
#include "cli/no_daemon.h"
#include "cli/profile_files.h"
#include "daemon/options.h"
#include "profile/library.h"

#define ROW "%-14s  %-12s  %-8s  %s"

static struct profile_request request;
static int (*verb_to_run)(void);

static int cmd_list(void)
{
	auto_library struct profile_library library = {};
	struct error error;

	if (library_open(&library, &error)) {
		log_line("%s", error.text);
		return EXIT_USAGE;
	}
	if (!request.as_json)
		print_line(ROW, "NAME", "MODULE", "PROOF", "SOURCE");
	for (size_t i = 0; i < library.count; i++) {
		auto_json json_object *profile = library_describe(library.entries[i]);

		if (request.as_json)
			print_json(profile);
		else if (json_at(profile, "reason"))
			print_line("%s is malformed: %s", json_text_at(profile, "source"),
				   json_text_at(profile, "reason"));
		else
			print_line(ROW, json_text_at(profile, "name"),
				   json_text_at(profile, "module"), json_text_at(profile, "proof"),
				   json_text_at(profile, "source"));
	}
	return EXIT_SUCCESS;
}

static int cmd_init(void)
{
	return profile_files_init(&request);
}

static int cmd_check(void)
{
	return profile_files_check(&request);
}

static void print_event(json_object *event)
{
	static const char *const details[] = { "space", "address", "pfn", "pages" };
	int64_t time = json_number_at(event, "boot_time_ns") / 1000;
	char text[256] = "";

	for (size_t i = 0; i < ARRAY_SIZE(details); i++)
		if (json_at(event, details[i]))
			snprintf(text + strlen(text), sizeof(text) - strlen(text), " %s=%s",
				 details[i], json_text_at(event, details[i]));
	print_line("%5" PRId64 ".%06" PRId64 " %s/%s %s %-7s %s%s%s", time / 1000000,
		   time % 1000000, json_text_at(event, "name"), json_text_at(event, "pid"),
		   json_text_at(event, "profile"), json_text_at(event, "event"),
		   json_text_at(event, "function"), text,
		   json_flag_at(event, "refused") ? " REFUSED" : "");
}

static void print_trace_line(json_object *line)
{
	if (json_at(line, "dropped"))
		log_line("%s events were dropped", json_text_at(line, "dropped"));
	else if (request.subject && strcmp(request.subject, json_text_at(line, "profile")) != 0)
		return;
	else if (request.as_json)
		print_json(line);
	else
		print_event(line);
}

static bool daemon_has_profile(const char *name)
{
	auto_close int daemon = control_connect(CONTROL_STATUS);
	auto_json json_object *status = daemon < 0 ? NULL : json_object_from_fd(daemon);
	json_object *profiles = json_at(status, "profiles");

	for (size_t i = 0; i < json_length(profiles); i++)
		if (!strcmp(json_text_at(json_object_array_get_idx(profiles, i), "name"), name))
			return true;
	return false;
}

static int cmd_trace(void)
{
	int daemon = control_connect(CONTROL_TRACE);
	auto_fclose FILE *lines = daemon < 0 ? NULL : fdopen(daemon, "r");
	char text[2048];

	if (!lines)
		return no_daemon_explain(daemon);
	if (request.subject && !daemon_has_profile(request.subject)) {
		log_line("the monitor has no profile %s", request.subject);
		return EXIT_USAGE;
	}
	setsockopt(daemon, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){}, sizeof(struct timeval));
	while (fgets(text, sizeof(text), lines) && !ferror(stdout)) {
		auto_json json_object *line = json_tokener_parse(text);

		if (json_flag_at(line, "tracing")) {
			log_line("tracing, until interrupted");
		} else if (json_at(line, "tracing")) {
			log_line("too many traces are running: end one");
			return EXIT_FAILURE;
		} else if (line) {
			print_trace_line(line);
		}
		fflush(stdout);
	}
	log_line("the trace has ended");
	return EXIT_FAILURE;
}

static int cmd_profile(void)
{
	return verb_to_run();
}

static int take_operands(char **operands, struct error *error)
{
	const char *verb = operands[0] ?: "";

	request.subject = operands[0] ? operands[1] : NULL;
	if (!strcmp(verb, "list") && !request.subject)
		verb_to_run = cmd_list;
	else if (!strcmp(verb, "init") && request.subject)
		verb_to_run = cmd_init;
	else if (!strcmp(verb, "check") && request.subject)
		verb_to_run = cmd_check;
	else if (!strcmp(verb, "trace"))
		verb_to_run = cmd_trace;
	else
		return error_set(
			error,
			"expected `list`, `init MODULE|FILE`, `check FILE|NAME` or `trace [NAME]`");
	if (verb_to_run != cmd_check && verb_to_run != cmd_init &&
	    (request.btf_path || request.btfs.count))
		return error_set(error, "--btf and --module-btf go with init and check");
	return 0;
}

static const struct option_spec options[] = {
	{ .help = "  list                      The built-in profiles and those of this machine.\n"
		  "  init MODULE|FILE          Print a first profile, guessed from a module's BTF or DWARF.\n"
		  "                            Exits 1 if nothing looks like a pool or a table.\n"
		  "  check FILE|NAME           Match one against its module's BTF. Exits 1 if it does not\n"
		  "                            fit, and 2 if it is malformed.\n"
		  "  trace [NAME]              The daemon's decoded events, until interrupted. Needs root." },
	OPTION_JSON(request.as_json, "one JSON object per line"),
	{ .help = "For init and check:" },
	/* Unlike OPTION_BTF, this one overrides the BTF of the running kernel. */
	{ "btf", "FILE", .text = &request.btf_path,
	  .help = "Take the kernel's BTF from FILE, which may be its boot image." },
	OPTION_MODULE_BTF(request.btfs),
	{},
};

COMMAND(profile, cmd_profile,
	.synopsis = "[OPTION]... list | init MODULE|FILE | check FILE|NAME | trace [NAME]",
	.summary = "List the driver profiles, guess or check one, or show their events live.",
	.options = options, .max_operands = 2, .finish = take_operands);
