// SPDX-License-Identifier: GPL-2.0
#include "audit/watch.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "alert/alert_text.h"
#include "audit/alert_source.h"
#include "audit/collector.h"
#include "audit/late_frees.h"
#include "audit/load_guard.h"
#include "audit/profiles.h"
#include "audit/progress.h"
#include "base/log.h"
#include "base/terminal.h"
#include "base/util.h"

#define TICK_MILLISECONDS  200
#define RECORDS_IN_A_TICK  1000
#define MAX_BACKLOG_ROUNDS 16
#define FOREVER		   UINT64_MAX

enum {
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
	EXIT_BY_SIGNAL = 128,
};

struct watch_run {
	const struct audit_options *options;
	struct outcome *outcome;
	struct alert_source source;
	struct collector collector;
	struct source_lines source_lines;
	sigset_t callers_mask;
	int signals;
	pid_t command;	  /* while it runs */
	int interruption; /* the signal that told the audit to end */
};

static void print_record(json_object *record)
{
	progress_clear();
	if (json_at(record, "story"))
		alert_print_story(record, json_at(record, "story"));
	else
		print_styled(STYLE_WARNING, "%s", json_text_at(record, "message"));
	print_line("%s", "");
	fflush(stdout);
}

/* Returns whether there may be more. */
static bool read_log(struct watch_run *run)
{
	struct log_entry entry;

	for (int i = 0; i < RECORDS_IN_A_TICK; i++) {
		int item = log_reader_next(run->source.log, &entry);

		if (item != LOG_RECORD && item != LOG_END)
			outcome_add_gap(run->outcome, "log_unreadable", "%s", entry.notice.text);
		if (item < 0 || item == LOG_END)
			return false;
		if (item != LOG_RECORD || !collector_take_record(&run->collector, entry.record))
			continue;
		if (json_at(entry.record, "story"))
			source_lines_find(&run->source_lines, entry.record,
					  json_at(entry.record, "story"));
		if (!run->options->as_json)
			print_record(entry.record);
	}
	return true;
}

/* A signal that the caller has set to be ignored, as nohup does, stays so. */
static int catch_signals(sigset_t *before)
{
	static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	struct sigaction action;
	sigset_t caught;

	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&caught);
	sigaddset(&caught, SIGCHLD);
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (!sigaction(endings[i], NULL, &action) && action.sa_handler != SIG_IGN)
			sigaddset(&caught, endings[i]);
	sigprocmask(SIG_BLOCK, &caught, before);
	return signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void take_signals(struct watch_run *run)
{
	struct signalfd_siginfo caught;

	while (read(run->signals, &caught, sizeof(caught)) == sizeof(caught)) {
		if (caught.ssi_signo == SIGCHLD)
			continue;
		run->interruption = (int)caught.ssi_signo;
		/* A signal from the terminal has gone to the whole process group already. */
		if (run->command && (caught.ssi_code != SI_KERNEL || caught.ssi_signo == SIGHUP))
			kill(run->command, run->interruption);
	}
}

static void wait_a_tick(struct watch_run *run, uint64_t most_ns)
{
	uint64_t most = most_ns / 1000000 + 1;

	if (!read_log(run))
		poll(&(struct pollfd){ .fd = run->signals, .events = POLLIN }, 1,
		     most < TICK_MILLISECONDS ? (int)most : TICK_MILLISECONDS);
	take_signals(run);
}

static void watch_for(struct watch_run *run, uint64_t duration, const char *what)
{
	uint64_t end = clock_ns(CLOCK_MONOTONIC) + duration;

	for (uint64_t now; !run->interruption && (now = clock_ns(CLOCK_MONOTONIC)) < end;) {
		progress_show("%s, %" PRIu64 " s left", what,
			      (uint64_t)((end - now + NS_PER_SECOND - 1) / NS_PER_SECOND));
		wait_a_tick(run, end - now);
	}
	progress_clear();
}

static _Noreturn void exec_command(const struct watch_run *run)
{
	char **command = run->options->command;

	load_guard_start();
	sigprocmask(SIG_SETMASK, &run->callers_mask, NULL);
	if (!run->options->as_json || dup2(STDERR_FILENO, STDOUT_FILENO) >= 0)
		execvp(command[0], command);
	log_line("cannot run %s: %s", command[0], strerror(errno));
	_exit(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static void watch_command(struct watch_run *run)
{
	json_object *report = run->outcome->report;
	pid_t ended = run->command = fork();
	int status = 0;

	if (!run->command)
		exec_command(run);
	while (run->command > 0 && !(ended = waitpid(run->command, &status, WNOHANG)))
		wait_a_tick(run, FOREVER);
	run->command = 0;
	if (ended < 0) {
		outcome_add_gap(run->outcome, "cannot_run", "cannot run the command: %s",
				strerror(errno));
		return;
	}
	run->outcome->command_status =
		WIFSIGNALED(status) ? EXIT_BY_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
	json_set_number(report, "command.exit_status", run->outcome->command_status);
	if (WIFSIGNALED(status))
		json_set_number(report, "command.signal", WTERMSIG(status));
}

/* Timers and workqueues run during the wait, and the second flush takes what they defer. */
static void await_late_frees(struct watch_run *run)
{
	late_frees_flush();
	watch_for(run, run->options->settle_ns, "Waiting for late frees");
	late_frees_flush();
	take_signals(run);
}

/* Each status request makes the monitor write only part of a long backlog. */
static void read_backlog(struct watch_run *run, json_object *last)
{
	for (int i = 0; i < MAX_BACKLOG_ROUNDS; i++) {
		while (read_log(run))
			continue;
		if (!collector_lacks_records(&run->collector, run->source.first_status, last))
			return;

		auto_json json_object *status = alert_source_status();

		if (!status)
			return;
	}
}

static void add_limits(struct outcome *outcome)
{
	outcome_add_limit(outcome, "before",
			  "what dangled before the watch, which `dmguard audit` alone looks for");
	outcome_add_limit(outcome, "no_profile",
			  "the pools and GPU tables of drivers that have no profile");
	outcome_add_limit(outcome, "old_device_mappings",
			  "IOMMU and GPU mappings that are older than the monitor");
}

static void watch_with_source(struct watch_run *run)
{
	json_object *report = run->outcome->report;
	json_object *first = run->source.first_status;

	json_set_text(report, "monitor", run->source.own_monitor ? "own" : "daemon");
	json_set_text(report, "mode", json_text_at(first, "mode"));
	json_set_text(report, "fail_on", severity_name(run->options->fail_on));
	while (run->source.own_monitor && read_log(run))
		continue;
	run->collector.has_begun = true;
	take_signals(run);
	if (run->options->command && !run->interruption)
		watch_command(run);
	watch_for(run, run->options->watch_ns, "Watching");
	await_late_frees(run);

	auto_json json_object *last = alert_source_status();

	read_backlog(run, last);
	if (alert_source_stop(&run->source))
		outcome_add_gap(run->outcome, "monitor_ended",
				"the monitor failed during the audit");
	while (read_log(run))
		continue;
	collector_compare_statuses(&run->collector, first, last);
	profiles_review(run->outcome, &run->options->daemon.profiles, first, last);
	collector_close(&run->collector);
	if (run->interruption)
		outcome_add_gap(run->outcome, "interrupted", "the audit was cut short by SIG%s",
				sigabbrev_np(run->interruption));
	add_limits(run->outcome);
}

void watch_audit(struct outcome *outcome, const struct audit_options *options)
{
	struct watch_run run = {
		.options = options,
		.outcome = outcome,
		.source_lines = { .paths = options->debug_paths, .explains_only_guilty = true },
		.collector = { .outcome = outcome,
			       .fail_on = options->fail_on,
			       .fails_on_habits = options->fails_on_habits,
			       .accepts_btf_file = options->daemon.kernel.btf_path != NULL },
	};
	struct error error;
	auto_close int signals = run.signals = catch_signals(&run.callers_mask);

	if (signals < 0) {
		outcome_add_gap(outcome, "cannot_audit", "cannot catch signals: %s",
				strerror(errno));
		return;
	}
	if (alert_source_open(&run.source, options, &error))
		outcome_add_gap(outcome, "cannot_audit", "%s", error.text);
	else
		watch_with_source(&run);
	alert_source_close(&run.source);
	source_lines_close(&run.source_lines);
}

void watch_print(const struct outcome *outcome)
{
	json_object *report = outcome->report;
	size_t minor = json_length(json_at(report, "below_threshold"));

	if (!json_at(report, "monitor"))
		return;
	if (outcome->has_findings || minor)
		print_styled(outcome->has_findings ? STYLE_BAD : STYLE_WARNING,
			     "Alerts: %s, and %s repeats%s.",
			     json_text_at(report, "counters.alerts"),
			     json_text_at(report, "counters.repeats"),
			     outcome->has_findings ? "" : ", all below --fail-on");
	else if (outcome->is_incomplete)
		print_styled(STYLE_WARNING, "No alert, but the audit is incomplete.");
	else
		print_styled(STYLE_GOOD, "No alert.");
	if (json_number_at(report, "counters.brief_mappings"))
		print_line("Pages that were freed just before their unmap: %s.",
			   json_text_at(report, "counters.brief_mappings"));
	if (json_number_at(report, "counters.stopped_mappings"))
		print_line("Pages that were freed under a stopped device: %s.",
			   json_text_at(report, "counters.stopped_mappings"));
	if (json_at(report, "command.signal"))
		print_styled(STYLE_BAD, "The command was killed by signal %s.",
			     json_text_at(report, "command.signal"));
	else if (outcome->command_status)
		print_styled(STYLE_BAD, "The command exited with status %d.",
			     outcome->command_status);
	profiles_print(report);
	outcome_print_limits(outcome);
}
