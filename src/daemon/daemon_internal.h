/* SPDX-License-Identifier: GPL-2.0 */
/* The daemon's state, and the functions that its files share. */
#ifndef DMG_DAEMON_DAEMON_INTERNAL_H
#define DMG_DAEMON_DAEMON_INTERNAL_H

#include "base/control_socket.h"
#include "daemon/daemon.h"
#include "daemon/daemon_memory.h"
#include "daemon/exceptions.h"
#include "daemon/ring_reader.h"
#include "drivers/tracer.h"

/*
 * Each deadline is a CLOCK_MONOTONIC time, or 0 if unset. An idle daemon wakes only for its
 * heartbeat and the watchdog.
 */
enum deadline {
	DUE_SLOW_WAKEUPS,
	DUE_COVERAGE,
	DUE_KILLS,
	DUE_WALK,
	DUE_GRACES,
	DUE_EXCEPTIONS,
	DUE_LATE_PROFILES,
	DUE_IOMMU,
	DUE_LOG_LOSS,
	DUE_HEARTBEAT,
	DUE_WATCHDOG,
	DEADLINE_COUNT,
};

/* When the next walk may begin. */
struct walk_pace {
	uint64_t not_before;
	uint64_t recheck_not_before;
	uint64_t recheck_wait_ns;
	uint64_t drivers_refused; /* an id, when their ids were last recycled */
	bool is_wanted;
};

enum ending {
	GOES_ON,
	DETACHES,
	HANDS_OVER,
};

struct daemon {
	const struct daemon_options *options;
	struct policy policy;
	struct daemon_memory *memory;
	struct output output;
	struct monitor *monitor;
	struct ring_reader ring_reader;
	struct coverage coverage;
	struct enforcer enforcer;
	struct drivers drivers;
	struct exceptions exceptions;
	struct tracer tracer;
	bool can_pin;
	enum resumption resumption; /* at the daemon's start */
	int servers[CONTROL_REQUEST_COUNT];
	uint64_t deadlines[DEADLINE_COUNT];
	struct walk_pace walk_pace;
	uint64_t walks_failed;
	char *unmet; /* the requirements, as last reported */
	bool said_ready;
	enum ending ending;
};

/* daemon_monitor.c: taking over a monitor, and releasing it. */

/*
 * Starts a monitor under the daemon's policy. `running` is the instance that is already there, or
 * NULL. On failure it keeps running, and the caller still owns it. Fails with
 * MODE_UNAVAILABLE if the policy allows no fallback.
 */
int daemon_load(struct daemon *daemon, struct instance *running, struct error *error);

/* Points the daemon's parts at its monitor. */
int daemon_connect(struct daemon *daemon, struct error *error);

/* Completes what daemon_load() began, and retires the instance that was replaced. */
int daemon_take_over(struct daemon *daemon, struct instance *running, struct error *error);

/*
 * For an instance whose maps cannot be shared: logs its waiting events, and retires it. It can fail
 * only for a daemon without a monitor, and then closes the instance, which stays pinned.
 */
int daemon_retire_foreign(struct daemon *daemon, struct instance *instance, struct error *error);

/* Returns the monitor's instance, which keeps running, or NULL if there is no monitor. */
struct instance *daemon_release_monitor(struct daemon *daemon);

/*
 * daemon_reload.c. Returns the record of the outcome, which the caller releases, or NULL if the
 * daemon is left without a monitor.
 */
json_object *daemon_reload(struct daemon *daemon);
int daemon_open_log(const struct daemon_options *options, const struct policy *policy,
		    struct log_writer *log, struct error *error);

/* daemon_loop.c. With `at_once`, counts and losses are handled without the usual delay. */
void daemon_catch_up(struct daemon *daemon, bool at_once);
int daemon_serve(struct daemon *daemon, int signals, struct error *error);
bool daemon_is_due(struct daemon *daemon, enum deadline deadline, uint64_t now);
uint64_t daemon_take_wakeups(struct daemon *daemon, uint64_t wakeups);

/* daemon_walks.c. Walks if that is wanted and its time has come, and returns whether it did. */
bool daemon_walk(struct daemon *daemon, uint64_t now, bool at_once);

/* Sets DUE_WALK from the wakeup flags. Call it after the ring has been drained. */
void daemon_plan_walk(struct daemon *daemon, uint64_t now);

/* daemon_graces.c. The second sets DUE_GRACES, and is called after the ring has been drained. */
void daemon_settle_graces(struct daemon *daemon, uint64_t now, bool at_once);
void daemon_plan_graces(struct daemon *daemon, uint64_t now);

/* daemon_dangling.c. Returns NULL if the mapping table cannot be read. */
json_object *daemon_dangling(struct daemon *daemon);

/* daemon_health.c: reporting the daemon's state. */
json_object *daemon_begin_record(struct daemon *daemon, const char *kind, const char *what);
/* For a policy that has just come into force. Warns if the stack map is too small for it. */
json_object *daemon_begin_policy_record(struct daemon *daemon, const char *kind, const char *what);
void daemon_report_no_denial(struct daemon *daemon);
void daemon_report_health(struct daemon *daemon, uint64_t now);
void daemon_notify_state(struct daemon *daemon);
json_object *daemon_status(struct daemon *daemon);
extern const char *const resumption_names[];

#endif
