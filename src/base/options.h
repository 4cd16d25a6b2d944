/* SPDX-License-Identifier: GPL-2.0 */
/* The one way to parse a command line: a table of options gives both the parser and --help. */
#ifndef DMG_BASE_OPTIONS_H
#define DMG_BASE_OPTIONS_H

#include <stdbool.h>

#include "base/error.h"

struct command_line;

/* A row with only help is a paragraph between the options. An empty row ends the table. */
struct option_spec {
	const char *name;
	const char *value_name; /* as in --help, or NULL if it takes no value */
	char letter;		/* of its short form, which takes no value */
	const char *help;	/* may have several lines */

	/* What the option does. A row may have several of these. */
	bool *given;
	const char **text;
	int (*parse)(const struct option_spec *option, const char *value, struct error *error);
	void *destination; /* for parse() */

	/* Prints something in place of running the program, and ends the parsing. */
	void (*print)(const struct command_line *line);
};

struct command_line {
	const char *program; /* with its subcommand */
	const char *synopsis;
	const char *summary;
	const struct option_spec *options;
	int max_operands;   /* which may stand between the options */
	bool takes_command; /* the operands are another program's command line, after -- */

	/* Optional. Takes the operands, which end with NULL, and checks what goes with what. */
	int (*finish)(char **operands, struct error *error);
};

#define OPTIONS_PRINTED 1

/* Returns 0, a negative errno, or OPTIONS_PRINTED if the program has nothing left to do. */
int options_parse(const struct command_line *line, int argc, char **argv, struct error *error);

void options_print_help(const struct command_line *line);
void options_print_version(const struct command_line *line);

#define OPTION_HELP \
	{ "help", .letter = 'h', .print = options_print_help, .help = "Show this text." }

#define OPTION_VERSION { "version", .print = options_print_version, .help = "Show the version." }

#endif
