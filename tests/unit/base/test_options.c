// SPDX-License-Identifier: GPL-2.0
#include "../unit.h"

#include "base/options.h"

static struct seen {
	bool follow;
	bool has_count;
	const char *file;
	int count;
	int prints;
	bool finished;
	char operands[64];
} seen;

static struct error last_error;

static int parse_digit(const struct option_spec *option, const char *value, struct error *error)
{
	if (strlen(value) != 1 || !strchr("0123456789", *value))
		return error_set(error, "--%s takes a digit", option->name);
	*(int *)option->destination = *value - '0';
	return 0;
}

static void count_print(const struct command_line *line)
{
	seen.prints++;
}

static int take_operands(char **operands, struct error *error)
{
	char *end = seen.operands;

	seen.finished = true;
	for (; *operands; operands++)
		end += sprintf(end, "<%s>", *operands);
	return seen.follow && seen.has_count ? error_set(error, "not both") : 0;
}

static const struct option_spec options[] = {
	{ "follow", .letter = 'f', .given = &seen.follow, .help = "One line." },
	{ "file", "FILE", .text = &seen.file, .help = "Two\nlines." },
	{ .help = "A paragraph." },
	{ "count", "N", .given = &seen.has_count, .parse = parse_digit, .destination = &seen.count,
	  .help = "A digit." },
	{ "about", .print = count_print, .help = "Prints." },
	{},
};

static const struct command_line tool = {
	.program = "tool",
	.synopsis = "[OPTION]...",
	.summary = "Does things.",
	.options = options,
	.max_operands = 2,
	.finish = take_operands,
};

static const struct command_line wrapper = {
	.program = "wrapper",
	.options = options,
	.takes_command = true,
	.finish = take_operands,
};

static int parse(const struct command_line *line, const char *words)
{
	static char copy[128];
	char *argv[16] = { "program" };
	int argc = 1;

	seen = (struct seen){};
	snprintf(copy, sizeof(copy), "%s", words);
	for (char *word = strtok(copy, " "); word; word = strtok(NULL, " "))
		argv[argc++] = word;
	return options_parse(line, argc, argv, &last_error);
}

static void assert_rejected(const struct command_line *line, const char *words, const char *why)
{
	char expected[256];

	snprintf(expected, sizeof(expected), "%s: see %s --help", why, line->program);
	assert_int_equal(parse(line, words), -EINVAL);
	assert_string_equal(last_error.text, expected);
}

static void each_spelling_reaches_the_destination(void **state)
{
	assert_int_equal(parse(&tool, "-f --file first --fi=last"), 0);
	assert_true(seen.follow);
	assert_false(seen.has_count);
	assert_string_equal(seen.file, "last");

	assert_int_equal(parse(&tool, "--c 7 --file --follow"), 0);
	assert_true(seen.has_count);
	assert_int_equal(seen.count, 7);
	assert_string_equal(seen.file, "--follow");
	assert_false(seen.follow);
}

static void operands_stand_anywhere_and_two_dashes_end_the_options(void **state)
{
	assert_int_equal(parse(&tool, "one --count 1 -- --follow"), 0);
	assert_string_equal(seen.operands, "<one><--follow>");
	assert_int_equal(seen.count, 1);
}

static void a_command_keeps_its_own_options(void **state)
{
	assert_int_equal(parse(&wrapper, "--count 1 -- ls -f -- x"), 0);
	assert_string_equal(seen.operands, "<ls><-f><--><x>");
	assert_int_equal(parse(&wrapper, ""), 0);
	assert_int_equal(parse(&wrapper, "--file --"), 0);
	assert_rejected(&wrapper, "-f --", "-- needs a command after it");
	assert_rejected(&wrapper, "ls -l", "unexpected argument \"ls\"; put -- before a command");
	assert_rejected(&wrapper, "--file -- ls",
			"unexpected argument \"ls\"; put -- before a command");
}

static void each_mistake_is_named(void **state)
{
	assert_rejected(&tool, "one --colour=red two", "unknown option \"--colour=red\"");
	assert_rejected(&tool, "-xf", "unknown option \"-x\"");
	assert_rejected(&tool, "--f=1", "ambiguous option \"--f=1\"");
	assert_rejected(&tool, "one --cou", "--count needs a value");
	assert_rejected(&tool, "--follow=yes", "--follow takes no value");
	assert_rejected(&tool, "--count many", "--count takes a digit");
	assert_rejected(&tool, "one two -f three", "unexpected argument \"three\"");
	assert_rejected(&tool, "-f --count 1", "not both");
}

static void an_option_that_prints_ends_the_parsing(void **state)
{
	assert_int_equal(parse(&tool, "a b c --about --about --colour"), OPTIONS_PRINTED);
	assert_int_equal(seen.prints, 1);
	assert_false(seen.finished);
}

static void the_help_follows_the_table(void **state)
{
	FILE *terminal = stdout;
	char help[512] = "";
	FILE *memory = fmemopen(help, sizeof(help), "w");

	if (!memory)
		abort();
	stdout = memory;
	options_print_help(&tool);
	stdout = terminal;
	fclose(memory);
	assert_string_equal(help, "Usage: tool [OPTION]...\n"
				  "\n"
				  "Does things.\n"
				  "\n"
				  "  -f, --follow  One line.\n"
				  "  --file FILE   Two\n"
				  "                lines.\n"
				  "\n"
				  "A paragraph.\n"
				  "\n"
				  "  --count N     A digit.\n"
				  "  --about       Prints.\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_spelling_reaches_the_destination),
		cmocka_unit_test(operands_stand_anywhere_and_two_dashes_end_the_options),
		cmocka_unit_test(a_command_keeps_its_own_options),
		cmocka_unit_test(each_mistake_is_named),
		cmocka_unit_test(an_option_that_prints_ends_the_parsing),
		cmocka_unit_test(the_help_follows_the_table),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
