// SPDX-License-Identifier: GPL-2.0
/* An audit's report as JUnit XML: a test case for each bug, for the coverage and for the command.
 */
#include "audit/results.h"

#include <string.h>

#include "audit/outcome.h"
#include "base/text.h"
#include "base/util.h"

/* XML cannot hold control characters or U+FFFE and U+FFFF, not even as references. */
static void write_text(FILE *stream, const char *bytes)
{
	auto_free char *text = text_for_terminal(bytes);

	for (const char *next = text ?: ""; *next; next++) {
		if (!strncmp(next, "\xef\xbf\xbe", 3) || !strncmp(next, "\xef\xbf\xbf", 3)) {
			fputs("&#xfffd;", stream);
			next += 2;
		} else if (strchr("<>&\"", *next)) {
			fprintf(stream, "&#%d;", *next);
		} else {
			fputc(*next, stream);
		}
	}
}

static void write_attribute(FILE *stream, const char *name, const char *value)
{
	fprintf(stream, " %s=\"", name);
	write_text(stream, value);
	fputc('"', stream);
}

static void write_place(FILE *stream, const char *before, json_object *place)
{
	if (json_at(place, "file")) {
		fputs(before, stream);
		write_text(stream, json_text_at(place, "file"));
		fprintf(stream, ":%s", json_text_at(place, "line"));
	}
	fputc('\n', stream);
}

static void write_story(FILE *stream, json_object *result)
{
	json_object *stacks = json_at(result, "stacks");

	write_text(stream, json_text_at(result, "message"));
	write_place(stream, "\nat ", result);
	if (json_at(result, "fingerprint")) {
		fputs("fingerprint ", stream);
		write_text(stream, json_text_at(result, "fingerprint"));
		fputc('\n', stream);
	}
	for (size_t i = 0; i < json_length(stacks); i++) {
		json_object *stack = json_object_array_get_idx(stacks, i);
		json_object *frames = json_at(stack, "frames");

		fprintf(stream, "\n%s:\n", json_text_at(stack, "title"));
		for (size_t depth = 0; depth < json_length(frames); depth++) {
			json_object *frame = json_object_array_get_idx(frames, depth);

			fputs("  ", stream);
			write_text(stream, json_text_at(frame, "text"));
			write_place(stream, " ", frame);
		}
	}
}

static void begin_case(FILE *stream, const char *class, const char *name)
{
	fputs("    <testcase", stream);
	write_attribute(stream, "classname", class);
	write_attribute(stream, "name", name);
	fputc('>', stream);
}

/* The schema gives a test case no file and line, so they lead its message. */
static void write_result(FILE *stream, json_object *result)
{
	bool fails = json_flag_at(result, "fails");
	char message[2048] = "";

	if (json_at(result, "file"))
		snprintf(message, sizeof(message), "%s:%s: ", json_text_at(result, "file"),
			 json_text_at(result, "line"));
	snprintf(message + strlen(message), sizeof(message) - strlen(message), "%s",
		 json_text_at(result, "message"));
	begin_case(stream, json_at(result, "module") ? json_text_at(result, "module") : "dmguard",
		   json_text_at(result, "name"));
	fputs(fails ? "<failure" : "<system-out", stream);
	if (fails) {
		write_attribute(stream, "type", json_text_at(result, "rule"));
		write_attribute(stream, "message", message);
	}
	fputc('>', stream);
	write_story(stream, result);
	fprintf(stream, "</%s></testcase>\n", fails ? "failure" : "system-out");
}

static void write_coverage(FILE *stream, json_object *gaps)
{
	begin_case(stream, "dmguard", "the audit is complete");
	if (json_length(gaps)) {
		fputs("<error", stream);
		write_attribute(stream, "message",
				json_text_at(json_object_array_get_idx(gaps, 0), "message"));
		fputc('>', stream);
		for (size_t i = 0; i < json_length(gaps); i++) {
			write_text(stream,
				   json_text_at(json_object_array_get_idx(gaps, i), "message"));
			fputc('\n', stream);
		}
		fputs("</error>", stream);
	}
	fputs("</testcase>\n", stream);
}

void junit_write(FILE *stream, json_object *report, json_object *results)
{
	auto_json json_object *gaps = outcome_gaps(report);
	bool has_command = json_at(report, "command");
	bool command_failed = json_number_at(report, "command.exit_status");
	size_t failures = command_failed;

	for (size_t i = 0; i < json_length(results); i++)
		failures += json_flag_at(json_object_array_get_idx(results, i), "fails");
	fprintf(stream,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
		"  <testsuite name=\"dmguard\" tests=\"%zu\" failures=\"%zu\" errors=\"%d\"",
		json_length(results) + 1 + has_command, failures, json_length(gaps) > 0);
	write_attribute(stream, "timestamp", json_text_at(report, "started"));
	write_attribute(stream, "hostname", json_text_at(report, "host.name"));
	fputs(">\n", stream);
	for (size_t i = 0; i < json_length(results); i++)
		write_result(stream, json_object_array_get_idx(results, i));
	write_coverage(stream, gaps);
	if (has_command) {
		begin_case(stream, "dmguard", "the command succeeds");
		if (command_failed)
			fprintf(stream, "<failure message=\"It exited with status %s.\"/>",
				json_text_at(report, "command.exit_status"));
		fputs("</testcase>\n", stream);
	}
	fputs("  </testsuite>\n</testsuites>\n", stream);
}
