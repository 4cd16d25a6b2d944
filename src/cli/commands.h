/* SPDX-License-Identifier: GPL-2.0 */
/* The subcommands of dmguard. */
#ifndef DMG_CLI_COMMANDS_H
#define DMG_CLI_COMMANDS_H

#include "base/options.h"
#include "base/terminal.h"

struct command {
	const char *name;
	/* Runs once the command line is parsed. Logs what fails, and returns the exit status. */
	int (*run)(void);
	struct command_line line;
};

/* Takes the members of the command line. The linker gathers the commands into one array. */
#define COMMAND(name, run, ...)                                                             \
	static const struct command name##_command                                          \
		__attribute__((used, section("dmg_commands"), aligned(sizeof(void *)))) = { \
			#name, run, { .program = "dmguard " #name, __VA_ARGS__ }            \
		}

#define OPTION_JSON(flag, what) { "json", .given = &(flag), .help = "Print " what "." }

#endif
