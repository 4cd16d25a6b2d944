// SPDX-License-Identifier: GPL-2.0
/* dmguard: finds the subcommand. */
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/commands.h"

extern const struct command commands[] __asm__("__start_dmg_commands");
extern const struct command commands_end[] __asm__("__stop_dmg_commands");

int parse_kernel_options(int argc, char **argv, struct kernel_options *options)
{
	*options = (struct kernel_options){};
	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "--json"))
			options->as_json = true;
		else if (!strcmp(argv[i], "--btf") && i + 1 < argc)
			options->btf_path = argv[++i];
		else
			return fail(-EINVAL, "usage: dmguard %s [--json] [--btf FILE]", argv[0]);
	}
	return 0;
}

static void print_overview(FILE *stream)
{
	fputs("Usage:\n", stream);
	for (const struct command *command = commands; command < commands_end; command++)
		fprintf(stream, "  dmguard %s %s\n      %s\n", command->name, command->arguments,
			command->summary);
	fputs("\n`dmguard COMMAND --help` explains one command. `dmguard --version` shows the version.\n",
	      stream);
}

static void print_help(const struct command *command)
{
	printf("Usage: dmguard %s %s\n\n%s\n%s%s", command->name, command->arguments,
	       command->summary, *command->details ? "\n" : "", command->details);
}

static bool is_help(const char *argument)
{
	return text_has_word("--help -h", " ", argument);
}

/* What follows -- belongs to another program. */
static bool asks_for_help(char **arguments)
{
	for (; *arguments && strcmp(*arguments, "--") != 0; arguments++)
		if (is_help(*arguments))
			return true;
	return false;
}

static int run(int argc, char **argv)
{
	if (argc < 2 || is_help(argv[1])) {
		print_overview(argc < 2 ? stderr : stdout);
		return argc < 2 ? EXIT_USAGE : EXIT_SUCCESS;
	}
	if (!strcmp(argv[1], "--version"))
		return puts("dmguard " DMG_VERSION) < 0;
	for (const struct command *command = commands; command < commands_end; command++) {
		if (strcmp(argv[1], command->name) != 0)
			continue;
		if (!asks_for_help(argv + 2))
			return command->run(argc - 1, argv + 1);
		print_help(command);
		return EXIT_SUCCESS;
	}
	return fail(EXIT_USAGE, "unknown command \"%s\": see dmguard --help", argv[1]);
}

int main(int argc, char **argv)
{
	libbpf_set_print(NULL);

	int status = run(argc, argv);

	if (fflush(stdout) || ferror(stdout))
		return fail(EXIT_USAGE, "cannot write the output: %s", strerror(errno));
	return status;
}
