// SPDX-License-Identifier: GPL-2.0
#include "daemon/enforcer.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>

#include "base/log.h"
#include "base/util.h"
#include "kernel/iterate.h"

#define KILL_BATCH 128
#define MAX_KEYS   2048

struct targets {
	struct dmg_kill_target *all;
	size_t count;
};

static void free_kill_targets(struct targets *targets)
{
	free(targets->all);
}

#define auto_kill_targets __attribute__((cleanup(free_kill_targets)))

static int list_kill_targets(struct monitor *monitor, struct targets *targets, struct error *error)
{
	size_t size = 0;
	int err = monitor_iterate(monitor, ITERATE_KILL_TARGETS, (void **)&targets->all, &size);

	targets->count = size / sizeof(*targets->all);
	return err ? error_set(error, "cannot list the processes to contain: %s", strerror(-err)) :
		     0;
}

static bool is_listed(const struct targets *targets, uint64_t process)
{
	for (size_t i = 0; i < targets->count; i++)
		if (targets->all[i].process == process)
			return true;
	return false;
}

/*
 * A pid can be reused, so the targets are listed again after pidfd_open(). If a process is in both
 * lists, the pidfd refers to that process.
 */
static void kill_batch(struct monitor *monitor, const struct dmg_kill_target *batch, size_t count)
{
	auto_kill_targets struct targets after = {};
	int pidfds[KILL_BATCH];
	struct error error;

	for (size_t i = 0; i < count; i++) {
		bool another_thread = i && batch[i].process == batch[i - 1].process;

		pidfds[i] =
			batch[i].kill && !another_thread ? pidfd_open((pid_t)batch[i].pid, 0) : -1;
	}
	if (list_kill_targets(monitor, &after, &error))
		log_line("%s", error.text);
	for (size_t i = 0; i < count; i++) {
		auto_close int pidfd = pidfds[i];

		if (pidfd >= 0 && is_listed(&after, batch[i].process) &&
		    pidfd_send_signal(pidfd, SIGKILL, NULL, 0) && errno != ESRCH)
			log_line("cannot kill process %u: %s", batch[i].pid, strerror(errno));
	}
}

/*
 * Lists the kill entries that are keyed by a process, which no hook drops. An entry that is keyed
 * by an mm, and so has the top bit set, is dropped with that mm.
 */
static size_t list_process_keys(const struct monitor *monitor, uint64_t keys[MAX_KEYS])
{
	int map = monitor_map(monitor, "kill_entries");
	size_t count = 0;
	uint64_t key = 0;

	for (int step = 0; step < MAX_KEYS && !bpf_map_get_next_key(map, &key, &key); step++)
		if ((int64_t)key > 0)
			keys[count++] = key;
	return count;
}

static bool any_kill_is_pending(const struct monitor *monitor)
{
	int map = monitor_map(monitor, "kill_entries");
	struct dmg_kill_entry kill_entry;
	uint64_t key = 0;

	for (int step = 0; step < MAX_KEYS && !bpf_map_get_next_key(map, &key, &key); step++)
		if (!bpf_map_lookup_elem(map, &key, &kill_entry) && kill_entry.kill)
			return true;
	return false;
}

void enforcer_kill_from_bpf(struct enforcer *enforcer, bool enable)
{
	static const char *const tracepoints[] = { "sched_switch", "sys_exit" };
	struct instance *instance = monitor_instance(enforcer->monitor);

	for (size_t i = 0; i < ARRAY_SIZE(tracepoints); i++) {
		if (!enable)
			instance_drop(instance, PART_LINK, tracepoints[i]);
		else if (tracepoint_attach(instance, "signal_kill_targets", tracepoints[i]))
			log_line("cannot attach to %s to kill holders", tracepoints[i]);
	}
}

bool enforcer_kill_targets(struct enforcer *enforcer)
{
	auto_kill_targets struct targets targets = {};
	uint64_t processes[MAX_KEYS];
	size_t process_count = list_process_keys(enforcer->monitor, processes);
	bool is_confined = !sees_all_processes();
	bool remain = is_confined && any_kill_is_pending(enforcer->monitor);
	struct error error;

	enforcer_kill_from_bpf(enforcer, remain);
	if (list_kill_targets(enforcer->monitor, &targets, &error)) {
		log_line("%s", error.text);
		return true;
	}
	for (size_t done = 0; done < targets.count; done += KILL_BATCH) {
		size_t left = targets.count - done;

		kill_batch(enforcer->monitor, targets.all + done,
			   left < KILL_BATCH ? left : KILL_BATCH);
	}
	for (size_t i = 0; i < process_count; i++)
		remain |= is_listed(&targets, processes[i]) ||
			  monitor_command(enforcer->monitor, DMG_COMMAND_DROP_KILL_ENTRY,
					  processes[i], is_confined);
	return remain;
}

static void add_search_hit(struct dmg_violation_event *event,
			   const struct dmg_search_hit *search_hit)
{
	struct dmg_violation *violation = &event->violation;
	uint32_t pid = DMG_PROCESS_PID(search_hit->holder.process);

	if (!event->holder.process) {
		event->holder = search_hit->holder;
		violation->mapping.address = search_hit->address;
		violation->located = true;
	}
	if (search_hit->spared) {
		violation->spared = search_hit->spared;
		return;
	}
	if (violation->response == DMG_REPORTED)
		violation->response = search_hit->response;
	for (uint32_t i = 0; i < violation->holder_count; i++)
		if (violation->holders[i] == pid)
			return;
	if (violation->holder_count < DMG_MAX_HOLDERS)
		violation->holders[violation->holder_count++] = pid;
}

static void run_search(struct enforcer *enforcer, const struct dmg_search *search,
		       struct dmg_violation_event *event)
{
	auto_free struct dmg_search_hit *hits = NULL;
	size_t size = 0;

	monitor_state(enforcer->monitor)->searching = *search;
	monitor_iterate(enforcer->monitor, ITERATE_SEARCH, (void **)&hits, &size);
	for (size_t i = 0; event && i < size / sizeof(*hits); i++)
		add_search_hit(event, &hits[i]);
}

void enforcer_find_holders(struct enforcer *enforcer, struct dmg_violation_event *event)
{
	run_search(enforcer, &event->violation.search, event);
}

void enforcer_finish_searches(struct enforcer *enforcer)
{
	for (int i = 0; i < DMG_MAX_SEARCHES; i++) {
		struct dmg_queued_search *queued = &monitor_state(enforcer->monitor)->searches[i];

		if (!__atomic_load_n(&queued->ready, __ATOMIC_ACQUIRE))
			continue;
		run_search(enforcer, &queued->search, NULL);
		queued->ready = false;
		__atomic_store_n(&queued->taken, false, __ATOMIC_RELEASE);
	}
}

static void check_kill_limit(struct enforcer *enforcer)
{
	const struct dmg_state *state = monitor_state(enforcer->monitor);
	uint32_t limit = monitor_policy(enforcer->monitor)->kills_per_minute;

	if (state->kills_in_window <= limit ||
	    enforcer->memory->kill_limit_window == state->kill_window_start)
		return;

	json_object *record = output_begin(enforcer->output, "kill-limit", SEVERITY_HIGH, 0);

	enforcer->memory->kill_limit_window = state->kill_window_start;
	json_set_number(record, "dmguard.limit", limit);
	json_set_format(
		record, "message",
		"the limit of %u kills a minute is reached: further holders are only denied the device",
		limit);
	output_write(enforcer->output, record);
}

static void report_quarantine(struct enforcer *enforcer, bool full, uint64_t pages)
{
	json_object *record =
		output_begin(enforcer->output, full ? "quarantine-full" : "quarantine-drained",
			     full ? SEVERITY_HIGH : SEVERITY_LOW, 0);

	enforcer->memory->quarantine_full = full;
	json_set_number(record, "dmguard.pages", pages);
	json_set_number(record, "dmguard.limit",
			monitor_policy(enforcer->monitor)->quarantine_limit);
	json_set_text(
		record, "message",
		full ? "the quarantine is full: holders are killed, and their users are denied the device" :
		       "the quarantine is half empty: users have the device again");
	output_write(enforcer->output, record);
}

void enforcer_check_limits(struct enforcer *enforcer)
{
	const struct dmg_state *state = monitor_state(enforcer->monitor);
	uint64_t pages = state->held_pages + state->kept_pages;

	check_kill_limit(enforcer);
	if (!state->over_limit)
		return;
	if (!enforcer->memory->quarantine_full)
		report_quarantine(enforcer, true, pages);
	if (pages <= monitor_policy(enforcer->monitor)->quarantine_limit / 2 &&
	    !monitor_command(enforcer->monitor, DMG_COMMAND_DROP_DENY_ENTRIES, 0, 0))
		report_quarantine(enforcer, false, pages);
}
