/* SPDX-License-Identifier: GPL-2.0 */
/* The subcommands of dmguard. Each gets its own name first, and returns the exit status. */
#ifndef DMG_CLI_COMMANDS_H
#define DMG_CLI_COMMANDS_H

#include <stdbool.h>

#include "base/terminal.h"

struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *arguments;
	const char *summary;
	const char *details;
};

/* The linker gathers the commands into one table. A last argument is lines of text for --help. */
#define COMMAND(name, run, arguments, summary, ...)                                         \
	static const struct command name##_command                                          \
		__attribute__((used, section("dmg_commands"), aligned(sizeof(void *)))) = { \
			#name, run, arguments, summary, "" __VA_ARGS__                      \
		}

struct kernel_options {
	bool as_json;
	const char *btf_path;
};

#define KERNEL_OPTIONS_HELP                       \
	"  --json       Print one JSON object.\n" \
	"  --btf FILE   Take the kernel's BTF from FILE, for a kernel without its own.\n"

int parse_kernel_options(int argc, char **argv, struct kernel_options *options);

#endif
