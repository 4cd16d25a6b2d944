// SPDX-License-Identifier: GPL-2.0
#include "../unit.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "../folder.h"
#include "alert/log_reader.h"
#include "alert/output.h"
#include "base/text.h"

#define LOG	  "logs/alerts.jsonl"
#define MAX_BYTES 4096
#define KEEP	  3

static struct output output;
static struct delivery delivery;

static void start(void)
{
	const struct output_settings outputs = { .log_max_bytes = MAX_BYTES, .log_keep = KEEP };
	struct log_writer log;
	struct error error;

	assert_int_equal(output_init(&output, &delivery, true, &error), 0);
	assert_int_equal(log_writer_open(&log, LOG, &outputs, &error), 0);
	output_set_outputs(&output, &log, &outputs);
}

static void restart(void)
{
	output_close(&output);
	start();
}

static void limit_files(rlim_t bytes)
{
	const struct rlimit limit = { bytes, RLIM_INFINITY };

	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &limit);
}

static int set_up(void **state)
{
	delivery = (struct delivery){};
	if (enter_folder(state))
		return 1;
	start();
	return 0;
}

static int tear_down(void **state)
{
	limit_files(RLIM_INFINITY);
	output_close(&output);
	return remove_folder();
}

static void write_event(const char *id)
{
	output_write_once(&output, output_begin(&output, "repeats", SEVERITY_LOW, 0), id);
}

static struct stat status_of(const char *path)
{
	struct stat status;

	assert_int_equal(stat(path, &status), 0);
	return status;
}

/* `wanted` has one item per line: an event's id, a loss's count, or ? for a torn line. */
static void assert_log(const char *wanted)
{
	auto_log_reader struct log_reader *reader = NULL;
	struct log_entry entry;
	char found[512] = "";
	size_t length = 0;

	assert_int_equal(log_reader_open(&reader, LOG, LOG_ONCE, &entry.notice), 0);
	for (int item; (item = log_reader_next(reader, &entry)) > LOG_END;) {
		json_object *record = item == LOG_RECORD ? entry.record : NULL;
		const char *key = json_at(record, "dmguard.count") ? "dmguard.count" : "event.id";

		length += snprintf(found + length, sizeof(found) - length, "%s%s",
				   length ? " " : "", record ? json_text_at(record, key) : "?");
	}
	assert_string_equal(found, wanted);
}

static void the_log_is_rotated_and_bounded(void **state)
{
	auto_log_reader struct log_reader *reader = NULL;
	struct log_entry entry;
	int64_t last = 0;

	for (int i = 0; i < 100; i++)
		output_write(&output, output_begin(&output, "heartbeat", SEVERITY_LOW, 0));
	assert_in_range(status_of(LOG).st_size, 1, MAX_BYTES);
	assert_in_range(status_of(LOG ".3").st_size, MAX_BYTES / 2, MAX_BYTES);
	assert_int_not_equal(access(LOG ".4", F_OK), 0);
	assert_int_equal(log_reader_open(&reader, LOG, LOG_ONCE, &entry.notice), 0);
	while (log_reader_next(reader, &entry) == LOG_RECORD) {
		assert_true(!last || json_number_at(entry.record, "event.sequence") == last + 1);
		last = json_number_at(entry.record, "event.sequence");
	}
	assert_int_equal(last, 100);
}

static void only_the_owner_or_the_folders_group_may_read(void **state)
{
	assert_int_equal(status_of(LOG).st_mode & ALLPERMS, 0600);
	chmod(LOG, 0666);
	restart();
	assert_int_equal(status_of(LOG).st_mode & ALLPERMS, 0600);
	chmod("logs", 02750);
	unlink(LOG);
	write_event("a");
	assert_int_equal(status_of(LOG).st_mode & ALLPERMS, 0640);
}

static void a_log_that_was_moved_is_made_anew(void **state)
{
	write_event("a");
	assert_int_equal(rename("logs", "elsewhere"), 0);
	write_event("b");
	assert_log("b");
}

static void a_full_disk_spoils_nothing_and_is_reported(void **state)
{
	write_event("a");
	limit_files(status_of(LOG).st_size + 10);
	write_event("b");
	write_event("c");

	bool still_to_say = output_report_losses(&output);

	limit_files(RLIM_INFINITY);
	assert_true(still_to_say);
	restart();
	write_event("d");
	assert_false(output_report_losses(&output));
	assert_false(output_report_losses(&output));
	assert_log("a ? d 2");
}

static void a_record_that_the_log_refuses_goes_whole_to_standard_error(void **state)
{
	json_object *record = output_begin(&output, "repeats", SEVERITY_LOW, 0);
	auto_close int standard_error = dup(STDERR_FILENO);
	char said[8192] = "";
	int ends[2];

	/* RLIMIT_FSIZE does not apply to a pipe. */
	if (standard_error < 0 || pipe2(ends, O_NONBLOCK)) {
		fail_msg("cannot redirect standard error");
		return;
	}
	json_set_format(record, "message", "BUG:%3000s", "long");
	dup2(ends[1], STDERR_FILENO);
	limit_files(0);
	output_write(&output, json_object_get(record));
	limit_files(RLIM_INFINITY);
	dup2(standard_error, STDERR_FILENO);
	assert_true(read(ends[0], said, sizeof(said) - 1) > 0);
	close(ends[0]);
	close(ends[1]);

	auto_json json_object *printed = json_tokener_parse(strchrnul(said, '{'));

	assert_true(json_object_equal(printed, record));
	assert_null(strstr(said, "BUG:"));
	json_object_put(record);
}

static void an_event_that_is_read_again_is_written_once(void **state)
{
	write_event("a");
	delivery.logged = delivery.finished = false;
	restart();
	write_event("a");
	write_event("b");
	delivery = (struct delivery){};
	restart();
	write_event("b");
	assert_log("a b");
}

static void an_event_that_was_only_logged_is_passed_on_as_logged(void **state)
{
	write_event("a");
	delivery.finished = false;
	restart();

	json_object *rebuilt = output_begin(&output, "rebuilt", SEVERITY_LOW, 0);
	auto_close int standard_error = dup(STDERR_FILENO);
	auto_close int said = open("said", O_WRONLY | O_CREAT, 0600);
	char line[64] = "";

	if (standard_error < 0 || said < 0) {
		fail_msg("cannot redirect standard error");
		return;
	}
	output.log_alone = false;
	dup2(said, STDERR_FILENO);
	output_write_once(&output, rebuilt, "a");
	dup2(standard_error, STDERR_FILENO);
	text_read_line("said", line, sizeof(line));
	assert_non_null(strstr(line, "repeats"));
	assert_log("a");
}

static void an_event_that_was_torn_is_written_again(void **state)
{
	write_event("a");
	assert_int_equal(truncate(LOG, status_of(LOG).st_size - 2), 0);
	delivery.logged = delivery.finished = false;
	restart();
	write_event("a");
	assert_log("? a");
}

static void an_event_that_lacks_only_its_line_end_is_not(void **state)
{
	write_event("a");
	assert_int_equal(truncate(LOG, status_of(LOG).st_size - 1), 0);
	delivery.logged = delivery.finished = false;
	restart();
	write_event("a");
	write_event("b");
	assert_log("a b");
}

static void leave_draft(const char *id, const char *boot_id)
{
	json_object *record = output_begin(&output, "repeats", SEVERITY_LOW, 0);

	json_set_text(record, "event.id", id);
	json_set_text(record, "host.boot.id", boot_id);
	output_draft(&output, record);
}

static void a_draft_is_written_only_if_the_machine_died_before_its_alert(void **state)
{
	leave_draft("still-in-the-ring", output.source.boot_id);
	restart();
	leave_draft("a", "earlier");
	restart();
	restart();
	leave_draft("b", "earlier");
	write_event("b");
	restart();
	assert_log("a b");
	assert_int_not_equal(access(LOG ".draft", F_OK), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_log_is_rotated_and_bounded),
		TEST(only_the_owner_or_the_folders_group_may_read),
		TEST(a_log_that_was_moved_is_made_anew),
		TEST(a_full_disk_spoils_nothing_and_is_reported),
		TEST(a_record_that_the_log_refuses_goes_whole_to_standard_error),
		TEST(an_event_that_is_read_again_is_written_once),
		TEST(an_event_that_was_only_logged_is_passed_on_as_logged),
		TEST(an_event_that_was_torn_is_written_again),
		TEST(an_event_that_lacks_only_its_line_end_is_not),
		TEST(a_draft_is_written_only_if_the_machine_died_before_its_alert),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
