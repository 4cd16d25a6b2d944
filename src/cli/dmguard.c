// SPDX-License-Identifier: GPL-2.0
/* dmguard: finds the subcommand, parses its options and runs it. */
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/commands.h"

extern const struct command commands[] __asm__("__start_dmg_commands");
extern const struct command commands_end[] __asm__("__stop_dmg_commands");

static void print_overview(FILE *stream)
{
	fputs("Usage:\n", stream);
	for (const struct command *command = commands; command < commands_end; command++)
		fprintf(stream, "  %s %s\n      %s\n", command->line.program,
			command->line.synopsis, command->line.summary);
	fputs("\n`dmguard COMMAND --help` explains one command. `dmguard --version` shows the version.\n",
	      stream);
}

static bool is_help(const char *argument)
{
	return text_has_word("--help -h", " ", argument);
}

/*
 * --help is in no command's table, so that it works after any mistake and leaves --h free to
 * abbreviate --host or --heap. What follows -- belongs to another program.
 */
static bool asks_for_help(char **arguments)
{
	for (; *arguments && strcmp(*arguments, "--") != 0; arguments++)
		if (is_help(*arguments))
			return true;
	return false;
}

static int run_command(const struct command *command, int argc, char **argv)
{
	struct error error;

	if (asks_for_help(argv + 1)) {
		options_print_help(&command->line);
		return EXIT_SUCCESS;
	}
	if (options_parse(&command->line, argc, argv, &error)) {
		log_line("%s", error.text);
		return EXIT_USAGE;
	}
	return command->run();
}

static int run(int argc, char **argv)
{
	if (argc < 2 || is_help(argv[1])) {
		print_overview(argc < 2 ? stderr : stdout);
		return argc < 2 ? EXIT_USAGE : EXIT_SUCCESS;
	}
	if (!strcmp(argv[1], "--version"))
		return puts("dmguard " DMG_VERSION) < 0;
	for (const struct command *command = commands; command < commands_end; command++)
		if (!strcmp(argv[1], command->name))
			return run_command(command, argc - 1, argv + 1);
	log_line("unknown command \"%s\": see dmguard --help", argv[1]);
	return EXIT_USAGE;
}

int main(int argc, char **argv)
{
	libbpf_set_print(NULL);

	int status = run(argc, argv);

	if (fflush(stdout) || ferror(stdout)) {
		log_line("cannot write the output: %s", strerror(errno));
		return EXIT_USAGE;
	}
	return status;
}
