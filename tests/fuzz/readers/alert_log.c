// SPDX-License-Identifier: GPL-2.0
/* Any log is read to its end, and shown in every way without steering the terminal. */
#include <limits.h>
#include <sys/mman.h>

#include "alert/alert_groups.h"
#include "alert/alert_text.h"
#include "fuzz.h"
#include "alert/log_reader.h"
#include "base/terminal.h"

static void show_log(const char *path)
{
	struct alert_groups groups = {};
	auto_log_reader struct log_reader *reader = NULL;
	struct alert_filter filter = {};
	struct log_entry entry;
	int item = alert_groups_by(&groups, "fingerprint,process", &entry.notice) ?:
			   log_reader_open(&reader, path, LOG_ONCE, &entry.notice);

	assert(!item);
	while ((item = log_reader_next(reader, &entry)) != LOG_END) {
		assert(item == LOG_RECORD || item == LOG_BAD_LINE);
		if (item != LOG_RECORD)
			continue;
		alert_groups_count(&groups, &filter, entry.record);
		alert_print_row(entry.record);
		alert_print_story(entry.record, NULL);
		print_json(entry.record);
	}
	alert_groups_print(&groups, false);
	alert_groups_print(&groups, true);
	alert_groups_free(&groups);
}

static char *shown_of(const char *path)
{
	FILE *terminal = stdout;
	char *shown = NULL;
	size_t size;

	stdout = open_memstream(&shown, &size);
	assert(stdout);
	show_log(path);
	fclose(stdout);
	stdout = terminal;
	return shown;
}

int LLVMFuzzerTestOneInput(const char *bytes, size_t length)
{
	auto_close int file = memfd_create("log", 0);
	ssize_t written = write(file, bytes, length);
	char path[PATH_MAX];

	assert(written == (ssize_t)length);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);

	auto_free char *shown = shown_of(path);

	for (char *rest = shown, *line; (line = strsep(&rest, "\n"));)
		assert_harmless_on_a_terminal(line);
	return 0;
}
