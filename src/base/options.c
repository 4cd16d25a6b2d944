// SPDX-License-Identifier: GPL-2.0
#include "base/options.h"

#include <getopt.h>
#include <string.h>
#include <sys/param.h>

#include "base/util.h"

/* getopt_long() returns this plus the row for a long option, so it differs from every letter. */
#define FIRST_ROW 256

static size_t count_rows(const struct option_spec *options)
{
	size_t count = 0;

	while (options[count].name || options[count].help)
		count++;
	return count;
}

static const struct option_spec *find_option(const struct option_spec *options, int code)
{
	if (code >= FIRST_ROW)
		return &options[code - FIRST_ROW];
	while (options->letter != code)
		options++;
	return options;
}

static bool abbreviates_some_option(const struct option *known, const char *word)
{
	const char *name = word + strlen("--");

	for (; known->name; known++)
		if (!strncmp(known->name, name, strcspn(name, "=")))
			return true;
	return false;
}

/* getopt_long() leaves in optopt the code of the option that it rejects, or 0 if it has none. */
static int explain_rejection(const struct option_spec *options, const struct option *known,
			     const char *word, struct error *error)
{
	if (optopt >= FIRST_ROW) {
		const struct option_spec *option = find_option(options, optopt);

		return error_set(error, "--%s %s", option->name,
				 option->value_name ? "needs a value" : "takes no value");
	}
	if (optopt)
		return error_set(error, "unknown option \"-%c\"", optopt);
	return error_set(error, "%s option \"%s\"",
			 abbreviates_some_option(known, word) ? "ambiguous" : "unknown", word);
}

static int apply(const struct command_line *line, const struct option_spec *option,
		 struct error *error)
{
	if (option->print) {
		option->print(line);
		return OPTIONS_PRINTED;
	}
	if (option->given)
		*option->given = true;
	if (option->text)
		*option->text = optarg;
	return option->parse ? option->parse(option, optarg, error) : 0;
}

static int check_operands(const struct command_line *line, char **operands, int count,
			  bool after_dashes, struct error *error)
{
	if (!line->takes_command && count > line->max_operands)
		return error_set(error, "unexpected argument \"%s\"", operands[line->max_operands]);
	if (line->takes_command && count && !after_dashes)
		return error_set(error, "unexpected argument \"%s\"; put -- before a command",
				 operands[0]);
	if (line->takes_command && !count && after_dashes)
		return error_set(error, "-- needs a command after it");
	return line->finish ? line->finish(operands, error) : 0;
}

static int parse(const struct command_line *line, int argc, char **argv, struct error *error)
{
	size_t rows = count_rows(line->options);
	struct option known[rows + 1];
	struct option *next_known = known;
	char letters[rows + sizeof("+")];
	/* With "+", the options end at the first operand. */
	char *next_letter = stpcpy(letters, line->takes_command ? "+" : "");
	int options_end = 1;

	for (size_t row = 0; row < rows; row++) {
		const struct option_spec *option = &line->options[row];

		if (option->name)
			*next_known++ = (struct option){
				.name = option->name,
				.has_arg = option->value_name ? required_argument : no_argument,
				.val = FIRST_ROW + row,
			};
		if (option->letter)
			*next_letter++ = option->letter;
	}
	*next_known = (struct option){};
	*next_letter = '\0';

	opterr = 0;
	optind = 0; /* makes glibc start afresh */
	for (int code; (code = getopt_long(argc, argv, letters, known, NULL)) != -1;) {
		int result = code == '?' ? explain_rejection(line->options, known, argv[optind - 1],
							     error) :
					   apply(line, find_option(line->options, code), error);

		if (result)
			return result;
		options_end = optind;
	}
	/* The last call has moved optind only if it stepped over a "--". */
	return check_operands(line, argv + optind, argc - optind, optind > options_end, error);
}

int options_parse(const struct command_line *line, int argc, char **argv, struct error *error)
{
	int result = parse(line, argc, argv, error);

	if (result < 0)
		error_set(error, "%s: see %s --help", error->text, line->program);
	return result;
}

struct label {
	char text[64];
};

static struct label label_of(const struct option_spec *option)
{
	const char short_form[] = { '-', option->letter, ',', ' ', '\0' };
	struct label label;

	snprintf(label.text, sizeof(label.text), "%s--%s%s%s", option->letter ? short_form : "",
		 option->name, option->value_name ? " " : "", option->value_name ?: "");
	return label;
}

static void print_option(const struct option_spec *option, int width)
{
	printf("  %-*s  ", width, label_of(option).text);
	for (const char *letter = option->help; *letter; letter++) {
		putchar(*letter);
		if (*letter == '\n')
			printf("  %*s  ", width, "");
	}
	putchar('\n');
}

/* packaging/completion.bash reads the flags and their choices from this text. */
void options_print_help(const struct command_line *line)
{
	const struct option_spec *options = line->options;
	size_t rows = count_rows(options);
	size_t width = 0;

	for (size_t row = 0; row < rows; row++)
		if (options[row].name)
			width = MAX(width, strlen(label_of(&options[row]).text));
	printf("Usage: %s %s\n\n%s\n", line->program, line->synopsis, line->summary);
	for (size_t row = 0; row < rows; row++) {
		if (!row || !options[row].name || !options[row - 1].name)
			putchar('\n');
		if (options[row].name)
			print_option(&options[row], (int)width);
		else
			puts(options[row].help);
	}
}

void options_print_version(const struct command_line *line)
{
	printf("%s " DMG_VERSION "\n", line->program);
}
