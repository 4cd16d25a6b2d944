// SPDX-License-Identifier: GPL-2.0
/* Gathers what the other commands say into one archive, for a bug report. */
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "alert/log_reader.h"
#include "alert/output_settings.h"
#include "base/log.h"
#include "base/util.h"
#include "cli/commands.h"
#include "daemon/daemon.h"
#include "inspect/tool.h"

#define DEFAULT_OUTPUT "dmguard-report.tar.gz"
#define MAX_RECORDS    200
#define ADDRESS_DIGITS 16

enum piece {
	VERSIONS,
	PROBE,
	STATUS,
	POLICY,
	RECORDS,
	NOTES,
	PIECE_COUNT
};

static const char *const piece_names[PIECE_COUNT] = { "versions.txt", "probe.json",   "status.json",
						      "policy.json",  "alerts.jsonl", "notes.txt" };
static int pieces[PIECE_COUNT];
static int write_errno;

static const char *log_path;
static const char *output_path = DEFAULT_OUTPUT;
static bool as_json;

__attribute__((format(printf, 2, 3))) static void add_text(enum piece piece, const char *format,
							   ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (vdprintf(pieces[piece], format, arguments) < 0)
		write_errno = errno;
	va_end(arguments);
}

/* A command that fails says why in the notes, and its output may still tell something. */
static void add_command(enum piece piece, const char *const *arguments)
{
	int result = tool_spawn("/proc/self/exe", arguments, -1, pieces[piece], pieces[NOTES]);

	if (result < 0)
		add_text(NOTES, "cannot run dmguard %s: %s\n", arguments[1], strerror(-result));
}

/* The kernel's half of the address space, also with a tag in the top byte. */
static void zero_kernel_addresses(char *text)
{
	while ((text = strstr(text, "0xf"))) {
		text += strlen("0x");
		if (strspn(text, "0123456789abcdef") == ADDRESS_DIGITS)
			memset(text, '0', ADDRESS_DIGITS);
	}
}

static void add_records(const char *path)
{
	auto_log_reader struct log_reader *reader = NULL;
	char *recent[MAX_RECORDS] = {};
	struct log_entry entry;
	size_t count = 0;
	int item = log_reader_open(&reader, path, LOG_ONCE, &entry.notice);

	while (item >= 0 && (item = log_reader_next(reader, &entry)) > LOG_END) {
		if (item == LOG_GAP)
			add_text(NOTES, "%s\n", entry.notice.text);
		if (item != LOG_RECORD ||
		    !strcmp(json_text_at(entry.record, "dmguard.kind"), "heartbeat"))
			continue;
		free(recent[count % MAX_RECORDS]);
		recent[count++ % MAX_RECORDS] = strndup(entry.line, entry.length);
	}
	if (item < 0)
		add_text(NOTES, "%s\n", entry.notice.text);
	for (size_t i = 0; i < MAX_RECORDS; i++) {
		auto_free char *line = recent[(count + i) % MAX_RECORDS];

		if (!line)
			continue;
		zero_kernel_addresses(line);
		add_text(RECORDS, "%s\n", line);
	}
}

static void gather(void)
{
	struct utsname system = {};

	uname(&system);
	add_text(VERSIONS, "dmguard " DMG_VERSION "\nLinux %s %s %s\n", system.release,
		 system.version, system.machine);
	add_command(PROBE, (const char *[]){ "dmguard", "probe", "--json", NULL });
	add_command(STATUS, (const char *[]){ "dmguard", "status", "--json", NULL });

	auto_json json_object *status = json_object_from_file(path_of_file(pieces[STATUS]).text);
	const char *policy = json_string_of(json_at(status, "policy.path"));
	const char *daemons_log = json_text_at(status, "log.path");

	if (!policy && json_at(status, "pid"))
		add_text(POLICY, "{}\n");
	else
		add_command(POLICY, (const char *[]){ "dmguard", "policy", "check",
						      policy ?: DEFAULT_POLICY, NULL });
	add_records(log_path ?: *daemons_log == '/' ? daemons_log : DEFAULT_ALERTS);
}

/* Returns the archive as a file in memory. */
static int pack(const char *folder, struct error *error)
{
	auto_close int directory = open(folder, O_DIRECTORY | O_CLOEXEC);
	const char *command[5 + PIECE_COUNT + 1] = { "tar", "-czf", "-", "-C", folder };
	int made = 0;

	while (directory >= 0 && made < PIECE_COUNT &&
	       (pieces[made] = openat(directory, piece_names[made],
				      O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)) >= 0)
		made++;
	if (made < PIECE_COUNT)
		write_errno = errno ?: EIO;
	else
		gather();
	memcpy(command + 5, piece_names, sizeof(piece_names));

	int archive = write_errno ? error_set(error, "cannot write in %s: %s", folder,
					      strerror(write_errno)) :
				    tool_run(command, -1, error);

	while (made--) {
		close(pieces[made]);
		unlinkat(directory, piece_names[made], 0);
	}
	return archive;
}

static int write_report(int output, struct error *error)
{
	char folder[PATH_MAX + 8];
	ssize_t sent;

	/* Not in /tmp, which a container may not be able to write. */
	snprintf(folder, sizeof(folder), "%s.XXXXXX", output_path);
	if (!mkdtemp(folder))
		return error_set(error, "cannot make a folder beside %s: %s", output_path,
				 strerror(errno));

	auto_close int archive = pack(folder, error);

	rmdir(folder);
	if (archive < 0)
		return archive;
	while ((sent = sendfile(output, archive, NULL, INT_MAX)) > 0)
		;
	return sent ? error_set(error, "cannot write %s: %s", output_path, strerror(errno)) : 0;
}

static int cmd_report(void)
{
	auto_close int output = open(output_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	auto_json json_object *result = json_object_new_object();
	struct error error;

	if (output < 0) {
		log_line("cannot create %s: %s", output_path, strerror(errno));
		return EXIT_USAGE;
	}
	if (write_report(output, &error)) {
		unlink(output_path);
		log_line("%s", error.text);
		return EXIT_FAILURE;
	}
	json_set_text(result, "path", output_path);
	if (as_json)
		print_json(result);
	else
		print_line("Wrote %s. Its alerts describe vulnerabilities, so send it privately.",
			   output_path);
	return EXIT_SUCCESS;
}

static const struct option_spec options[] = {
	{ "output", "FILE", .text = &output_path,
	  .help = "Write FILE, which must be new, not " DEFAULT_OUTPUT "." },
	{ "log", "FILE", .text = &log_path,
	  .help = "Read FILE and its rotated files, not the daemon's log." },
	OPTION_JSON(as_json, "the archive's path as JSON"),
	{ .help = "It holds versions, the probe, the status, the policy file and recent records, with\n"
		  "no secret and no kernel address. Run it as root; notes.txt says what is missing." },
	{},
};

COMMAND(report, cmd_report, .synopsis = "[--output FILE] [--log FILE] [--json]",
	.summary = "Write one archive for a bug report.", .options = options);
