// SPDX-License-Identifier: GPL-2.0
#include "daemon/daemon_internal.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "base/log.h"
#include "base/util.h"
#include "daemon/notify.h"
#include "kernel/bpffs.h"

static void report_start(struct daemon *daemon)
{
	bool has_requirements = daemon->policy.requirements || daemon->policy.required_profiles[0];
	json_object *record = daemon_begin_policy_record(
		daemon, "start", has_requirements ? "monitor attached" : "monitor live");

	daemon->resumption = monitor_resumption(daemon->monitor);
	json_set_text(record, "dmguard.resumed", resumption_names[daemon->resumption]);
	output_write(&daemon->output, record);
	if (plan_lacks_denial(monitor_hooks(daemon->monitor)))
		daemon_report_no_denial(daemon);
	coverage_report_at_start(&daemon->coverage);
}

static int listen_to_clients(struct daemon *daemon)
{
	for (int request = 0; request < CONTROL_REQUEST_COUNT; request++) {
		int server = control_listen(request);

		if (server < 0)
			return fail(server, "cannot listen in " RUN_DIRECTORY ": %s",
				    strerror(-server));
		daemon->servers[request] = server;
	}
	return 0;
}

static int start(struct daemon *daemon)
{
	struct instance *running = daemon->can_pin ? instance_find() : NULL;
	struct error error;
	int err = daemon_load(daemon, running, &error);

	if (err) {
		log_line("%s", error.text);
		if (running)
			log_line("the earlier monitor runs on, until `dmguard detach`");
		instance_close(running);
		return err;
	}
	err = daemon_connect(daemon) ?: listen_to_clients(daemon);
	if (err)
		return err;
	report_start(daemon);
	return daemon_take_over(daemon, running);
}

static void detach(struct daemon *daemon)
{
	json_object *record;

	daemon_catch_up(daemon, true);
	monitor_stop(daemon->monitor);
	ring_reader_drain(&daemon->ring_reader, ALL_EVENTS);
	monitor_command(daemon->monitor, DMG_COMMAND_FLUSH_COUNTS, 0, 0);
	ring_reader_drain(&daemon->ring_reader, ALL_EVENTS);
	output_report_losses(&daemon->output);
	record = daemon_begin_record(daemon, "detach", "monitor detached");
	instance_retire(daemon_release_monitor(daemon));
	output_write(&daemon->output, record);
}

static void hand_over(struct daemon *daemon)
{
	daemon_catch_up(daemon, true);
	enforcer_kill_from_bpf(&daemon->enforcer,
			       monitor_settings(daemon->monitor)->mode != DMG_MODE_AUDIT);
	output_write(&daemon->output,
		     daemon_begin_record(daemon, "hand-over",
					 "monitor left running for the next daemon"));
}

/* On failure the pinned monitor keeps running, as it would after a crash. */
static int run_monitor(struct daemon *daemon, int signals)
{
	int err = start(daemon) ?: daemon_serve(daemon, signals);

	control_remove();
	if (err)
		return err;
	notify("STOPPING=1");
	if (daemon->ending == HANDS_OVER && monitor_instance(daemon->monitor)->pinned)
		hand_over(daemon);
	else
		detach(daemon);
	return 0;
}

static int catch_signals(bool resilient)
{
	static const int control_signals[] = { SIGTERM, SIGINT, SIGHUP, SIGUSR2 };
	sigset_t caught;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&caught);
	for (size_t i = 0; i < ARRAY_SIZE(control_signals); i++) {
		if (resilient)
			signal(control_signals[i], SIG_IGN);
		else
			sigaddset(&caught, control_signals[i]);
	}
	sigprocmask(SIG_BLOCK, &caught, NULL);
	return signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* Two instances with all their profiles need more descriptors than the usual soft limit. */
static void allow_all_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static void daemon_free(struct daemon **pointer)
{
	struct daemon *daemon = *pointer;

	if (!daemon)
		return;
	tracer_close(&daemon->tracer);
	instance_close(daemon_release_monitor(daemon));
	output_close(&daemon->output);
	daemon_memory_close(daemon->memory);
	for (int request = 0; request < CONTROL_REQUEST_COUNT; request++)
		close_descriptor(&daemon->servers[request]);
	free(daemon->unmet);
	free(daemon);
}

#define auto_daemon __attribute__((cleanup(daemon_free)))

/* The new daemon has its log open, but no monitor yet. Logs the cause if it returns NULL. */
static struct daemon *daemon_new(const struct daemon_options *options, const struct policy *policy)
{
	struct daemon *daemon = calloc(1, sizeof(*daemon));
	struct error error;
	struct log_writer log;

	if (daemon)
		daemon->memory = daemon_memory_open(!options->transient);
	if (!daemon || !daemon->memory) {
		free(daemon);
		return fail(NULL, "out of memory");
	}
	daemon->options = options;
	daemon->policy = *policy;
	memset(daemon->servers, -1, sizeof(daemon->servers));
	if (output_init(&daemon->output, &daemon->memory->delivery, options->transient, &error) ||
	    daemon_open_log(options, policy, &log, &error)) {
		daemon_free(&daemon);
		return fail(NULL, "%s", error.text);
	}
	output_set_outputs(&daemon->output, &log, &policy->outputs);
	return daemon;
}

static int run_locked(const struct daemon_options *options, const struct policy *policy,
		      int signals)
{
	struct error unpinned;
	auto_close int pins = options->transient ? -ENOENT : bpffs_lock(true, &unpinned);

	if (pins == -EWOULDBLOCK)
		return fail(
			pins,
			"another dmguardd is running, in another mount namespace: stop it first");

	auto_daemon struct daemon *daemon = daemon_new(options, policy);

	if (!daemon)
		return -EIO;
	if (!options->transient)
		notify_open();
	if (!options->transient && pins < 0)
		log_line("the monitor will end with the daemon, since %s", unpinned.text);
	daemon->can_pin = pins >= 0;
	return run_monitor(daemon, signals);
}

int daemon_run(const struct daemon_options *options, const struct policy *policy)
{
	bool makes_directory = access(RUN_DIRECTORY, F_OK) != 0;
	auto_close int lock = control_lock();

	if (lock == -EWOULDBLOCK)
		return fail(lock, "another dmguardd is running: stop it first");
	if (lock < 0)
		return fail(lock, "cannot use " RUN_DIRECTORY " (%s): mount a writable /run",
			    strerror(-lock));
	allow_all_descriptors();

	auto_close int signals = catch_signals(policy->resilient);
	int err = signals < 0 ? fail(-EIO, "cannot catch signals: %s", strerror(errno)) :
				run_locked(options, policy, signals);

	if (options->transient && makes_directory)
		control_remove_directory();
	return err;
}

int daemon_detach_orphan(bool *found)
{
	static const struct daemon_options options;
	static struct policy policy;
	struct error error;

	*found = !access(PIN_FOLDER, F_OK);
	if (!*found)
		return 0;

	auto_close int pins = bpffs_lock(false, &error);

	if (pins == -EWOULDBLOCK)
		return fail(
			pins,
			"a dmguardd in another mount namespace has the monitor: detach it there");
	if (pins < 0)
		return fail(pins, "%s", error.text);
	allow_all_descriptors();

	struct instance *instance = instance_find();
	struct monitor *monitor = instance ? monitor_adopt(instance) : NULL;

	*found = instance != NULL;
	policy = policy_defaults();
	if (instance && monitor_reads_events_of(instance))
		policy.outputs = instance->metadata->outputs;

	auto_daemon struct daemon *daemon = instance ? daemon_new(&options, &policy) : NULL;

	/* If the log cannot be opened, print the last alerts rather than lose them. */
	if (instance && !daemon) {
		snprintf(policy.outputs.log_path, sizeof(policy.outputs.log_path), "-");
		daemon = daemon_new(&options, &policy);
	}
	if (!daemon) {
		monitor_hand_over(monitor);
		instance_retire(instance);
	} else if (!monitor) {
		daemon_retire_foreign(daemon, instance);
	} else {
		daemon->monitor = monitor;
		daemon_connect(daemon);
		coverage_rebase(&daemon->coverage);
		detach(daemon);
	}
	rmdir(PIN_FOLDER);
	return 0;
}
