// SPDX-License-Identifier: GPL-2.0
/* The daemon's event loop. */
#include "daemon/daemon_internal.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "base/log.h"
#include "base/util.h"
#include "drivers/kvm.h"
#include "kernel/footprint.h"
#include "kernel/virtio_iommu.h"
#include "monitor/policy_table.h"

/* Counts and losses are read at most this often, however fast they change. */
#define HOLD_OFF_NS NS_PER_SECOND

/* A flood of events must not keep the daemon from killing holders, replying or stopping. */
#define EVENTS_PER_TURN 512
#define TURNS_PER_REPLY 8

/* The file that an exception names may be replaced, as by an upgrade. */
#define LOOK_UP_NS (5 * NS_PER_SECOND)

/* No hook sees a close, and a look at all open files takes a while. */
#define LATE_PROFILES_NS (30 * NS_PER_SECOND)

#define URGENT_WAKEUPS \
	(DMG_WAKEUP_KILL | DMG_WAKEUP_SEARCH | DMG_WAKEUP_KILL_LIMIT | DMG_WAKEUP_QUARANTINE)
#define SLOW_WAKEUPS (DMG_WAKEUP_COUNTS | DMG_WAKEUP_LOSS)

/* A wakeup flag is cleared before its work is done, so that any later work sets it again. */
uint64_t daemon_take_wakeups(struct daemon *daemon, uint64_t wakeups)
{
	return __atomic_fetch_and(&monitor_state(daemon->monitor)->wakeups, ~wakeups,
				  __ATOMIC_SEQ_CST) &
	       wakeups;
}

bool daemon_is_due(struct daemon *daemon, enum deadline deadline, uint64_t now)
{
	if (!daemon->deadlines[deadline] || now < daemon->deadlines[deadline])
		return false;
	daemon->deadlines[deadline] = 0;
	return true;
}

static void enforce(struct daemon *daemon, uint64_t now)
{
	uint64_t wakeups = daemon_take_wakeups(daemon, URGENT_WAKEUPS);

	/* A kill can run the buggy driver's code and crash the kernel, so log the alerts first. */
	ring_reader_drain(&daemon->ring_reader, EVENTS_PER_TURN);
	if (wakeups & DMG_WAKEUP_SEARCH)
		enforcer_finish_searches(&daemon->enforcer);
	if ((wakeups & DMG_WAKEUP_KILL || daemon_is_due(daemon, DUE_KILLS, now)) &&
	    enforcer_kill_targets(&daemon->enforcer))
		daemon->deadlines[DUE_KILLS] = now + HOLD_OFF_NS;
	enforcer_check_limits(&daemon->enforcer);
}

void daemon_catch_up(struct daemon *daemon, bool at_once)
{
	const struct dmg_state *state = monitor_state(daemon->monitor);
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	/* Read before the drain: the last alerts of an unloading driver still need its profile. */
	bool modules_changed = daemon_take_wakeups(daemon, DMG_WAKEUP_MODULES);

	daemon_settle_graces(daemon, now, at_once);
	enforce(daemon, now);
	if (modules_changed) {
		virtio_iommu_find_offsets(&monitor_state(daemon->monitor)->virtio_iommu,
					  daemon->options->kernel.btf_path);
		kvm_update(daemon->monitor, daemon->options->kernel.btf_path);
		coverage_report_hooks(&daemon->coverage);
		drivers_update(&daemon->drivers);
		exceptions_forget_functions(&daemon->exceptions);
	}
	if (daemon_is_due(daemon, DUE_LATE_PROFILES, now) || at_once)
		drivers_review_late(&daemon->drivers);
	if (!daemon->deadlines[DUE_LATE_PROFILES] && drivers_are_late(&daemon->drivers))
		daemon->deadlines[DUE_LATE_PROFILES] = now + LATE_PROFILES_NS;

	bool has_walked = daemon_walk(daemon, now, at_once);

	if (has_walked) {
		now = clock_ns(CLOCK_MONOTONIC);
		enforce(daemon, now);
	}

	uint64_t walks_failed = monitor_failed_walks(daemon->monitor);
	bool poll_now = daemon_is_due(daemon, DUE_SLOW_WAKEUPS, now) || at_once;
	uint64_t slow = poll_now ? daemon_take_wakeups(daemon, SLOW_WAKEUPS) : 0;

	daemon->walk_pace.is_wanted |= slow & DMG_WAKEUP_LOSS && !has_walked;
	if (slow & DMG_WAKEUP_COUNTS) {
		monitor_command(daemon->monitor, DMG_COMMAND_FLUSH_COUNTS, 0, 0);
		ring_reader_drain(&daemon->ring_reader, EVENTS_PER_TURN * TURNS_PER_REPLY);
	}
	if (poll_now || has_walked || daemon_is_due(daemon, DUE_COVERAGE, now) ||
	    walks_failed != daemon->walks_failed)
		daemon->deadlines[DUE_COVERAGE] = coverage_check(&daemon->coverage, now);
	daemon->walks_failed = walks_failed;

	/* DMG_WAKEUP_UNMATCHED is never cleared, so it wakes the daemon only once. */
	bool unmatched = state->wakeups & DMG_WAKEUP_UNMATCHED &&
			 !daemon->memory->coverage.unmatched_reported;

	if ((state->wakeups & SLOW_WAKEUPS || unmatched) && !daemon->deadlines[DUE_SLOW_WAKEUPS]) {
		daemon->deadlines[DUE_SLOW_WAKEUPS] = now + HOLD_OFF_NS;
		daemon->walk_pace.is_wanted |= state->wakeups & DMG_WAKEUP_LOSS;
	}
	daemon_plan_walk(daemon, now);
	daemon_plan_graces(daemon, now);
}

static void run_due_timers(struct daemon *daemon)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	if (daemon_is_due(daemon, DUE_EXCEPTIONS, now))
		policy_table_install(daemon->monitor, &daemon->policy);
	if (!daemon->deadlines[DUE_EXCEPTIONS] && policy_table_can_go_stale(&daemon->policy))
		daemon->deadlines[DUE_EXCEPTIONS] = now + LOOK_UP_NS;
	daemon_report_health(daemon, now);
}

static int milliseconds_to_wait(const struct daemon *daemon)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	int wait = -1;

	/* A flag may have been set after daemon_take_wakeups(), and its wakeup event already
	 * drained. */
	if (monitor_state(daemon->monitor)->wakeups & (URGENT_WAKEUPS | DMG_WAKEUP_MODULES))
		return 0;
	for (int i = 0; i < DEADLINE_COUNT; i++) {
		uint64_t due = daemon->deadlines[i];
		int left = due > now ? (int)((due - now) / 1000000) + 1 : 0;

		if (due && (wait < 0 || left < wait))
			wait = left;
	}
	return wait;
}

/* Sizes the send buffer for the whole reply, so a client that does not read stalls nothing. */
static void send_reply(int client, json_object *reply)
{
	const char *text = reply ? json_object_to_json_string_ext(reply, JSON_ONE_LINE) : NULL;
	int size = text ? (int)strlen(text) : 0;

	if (!text)
		return;
	if (setsockopt(client, SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof(size)))
		setsockopt(client, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
	send(client, text, size, MSG_NOSIGNAL);
}

static json_object *handle_request(struct daemon *daemon, enum control_request request)
{
	struct error error;

	if (request == CONTROL_RELOAD)
		return daemon_reload(daemon);
	if (request == CONTROL_SELFTEST) {
		if (monitor_selftest(daemon->monitor, &error)) {
			log_line("%s", error.text);
			return NULL;
		}
		coverage_report_hooks(&daemon->coverage);
	}
	daemon_catch_up(daemon, true);
	daemon_report_health(daemon, clock_ns(CLOCK_MONOTONIC));
	return request == CONTROL_DANGLING ? daemon_dangling(daemon) : daemon_status(daemon);
}

/* A reply comes after the alerts that waited. Meanwhile blanks show that the daemon is not stuck.
 */
static void work_off_backlog(struct daemon *daemon, int client)
{
	for (int turn = 0; turn < TURNS_PER_REPLY && !daemon->ring_reader.events_left; turn++) {
		send(client, " ", 1, MSG_NOSIGNAL);
		enforce(daemon, clock_ns(CLOCK_MONOTONIC));
	}
}

static void serve_client(struct daemon *daemon, enum control_request request)
{
	auto_close int client =
		accept4(daemon->servers[request], NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (client < 0)
		return;
	work_off_backlog(daemon, client);

	json_object *reply = handle_request(daemon, request);

	send_reply(client, reply);
	json_object_put(reply);
	footprint_shrink();
}

static void take_signal(struct daemon *daemon, int signals)
{
	struct signalfd_siginfo caught;

	if (read(signals, &caught, sizeof(caught)) != sizeof(caught))
		return;
	if (caught.ssi_signo == SIGHUP)
		json_object_put(daemon_reload(daemon));
	else
		daemon->ending = caught.ssi_signo == SIGUSR2 ? HANDS_OVER : DETACHES;
}

int daemon_serve(struct daemon *daemon, int signals, struct error *error)
{
	enum {
		SIGNALS = CONTROL_REQUEST_COUNT,
		EVENTS,
		TRACER
	};
	struct pollfd sources[TRACER + TRACER_SOURCES] = {
		[SIGNALS] = { .fd = signals, .events = POLLIN },
	};

	for (int request = 0; request < CONTROL_REQUEST_COUNT; request++)
		sources[request] =
			(struct pollfd){ .fd = daemon->servers[request], .events = POLLIN };
	while (daemon->ending == GOES_ON && daemon->monitor) {
		daemon_catch_up(daemon, false);
		run_due_timers(daemon);
		sources[EVENTS] =
			(struct pollfd){ .fd = ring_reader_descriptor(&daemon->ring_reader),
					 .events = POLLIN };
		tracer_prepare(&daemon->tracer, sources + TRACER);
		if (poll(sources, ARRAY_SIZE(sources), milliseconds_to_wait(daemon)) < 0) {
			if (errno == EINTR || errno == ENOMEM)
				continue;
			return error_set(error, "cannot wait for events: %s", strerror(errno));
		}
		tracer_serve(&daemon->tracer, sources + TRACER);
		if (sources[CONTROL_TRACE].revents)
			tracer_accept(&daemon->tracer, daemon->servers[CONTROL_TRACE]);
		if (sources[CONTROL_STATUS].revents)
			serve_client(daemon, CONTROL_STATUS);
		if (sources[CONTROL_SELFTEST].revents)
			serve_client(daemon, CONTROL_SELFTEST);
		if (sources[CONTROL_DANGLING].revents)
			serve_client(daemon, CONTROL_DANGLING);
		if (sources[CONTROL_DETACH].revents)
			daemon->ending = DETACHES;
		else if (sources[SIGNALS].revents)
			take_signal(daemon, signals);
		else if (sources[CONTROL_RELOAD].revents)
			serve_client(daemon, CONTROL_RELOAD);
	}
	return daemon->monitor ? 0 : error_set(error, "cannot go on after the reload");
}
