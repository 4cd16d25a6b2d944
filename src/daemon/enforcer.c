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

struct convicts {
	struct dmg_convict *all;
	size_t count;
};

static void free_convicts(struct convicts *convicts)
{
	free(convicts->all);
}

#define auto_convicts __attribute__((cleanup(free_convicts)))

static int list_convicts(struct monitor *monitor, struct convicts *convicts)
{
	size_t size = 0;
	int error = monitor_iterate(monitor, ITERATE_CONVICTS, (void **)&convicts->all, &size);

	convicts->count = size / sizeof(*convicts->all);
	return error ? fail(error, "cannot list the processes to contain: %s", strerror(-error)) :
		       0;
}

static bool is_listed(const struct convicts *convicts, uint64_t process)
{
	for (size_t i = 0; i < convicts->count; i++)
		if (convicts->all[i].process == process)
			return true;
	return false;
}

/* A process that is listed both before and after its pid is opened is the one that was opened. */
static void kill_batch(struct monitor *monitor, const struct dmg_convict *batch, size_t count)
{
	auto_convicts struct convicts after = {};
	int handles[KILL_BATCH];

	for (size_t i = 0; i < count; i++) {
		bool another_thread = i && batch[i].process == batch[i - 1].process;

		handles[i] =
			batch[i].kill && !another_thread ? pidfd_open((pid_t)batch[i].pid, 0) : -1;
	}
	list_convicts(monitor, &after);
	for (size_t i = 0; i < count; i++) {
		auto_close int handle = handles[i];

		if (handle >= 0 && is_listed(&after, batch[i].process) &&
		    pidfd_send_signal(handle, SIGKILL, NULL, 0) && errno != ESRCH)
			log_line("cannot kill process %u: %s", batch[i].pid, strerror(errno));
	}
}

/* A sentence on an address space ends with it, but one on a process has no hook to end it. */
static size_t list_process_sentences(const struct monitor *monitor, uint64_t keys[MAX_KEYS])
{
	int map = monitor_map(monitor, "condemned");
	size_t count = 0;
	uint64_t key = 0;

	for (int step = 0; step < MAX_KEYS && !bpf_map_get_next_key(map, &key, &key); step++)
		if ((int64_t)key > 0)
			keys[count++] = key;
	return count;
}

static bool anyone_awaits_death(const struct monitor *monitor)
{
	int map = monitor_map(monitor, "condemned");
	struct dmg_sentence sentence;
	uint64_t key = 0;

	for (int step = 0; step < MAX_KEYS && !bpf_map_get_next_key(map, &key, &key); step++)
		if (!bpf_map_lookup_elem(map, &key, &sentence) && sentence.kill)
			return true;
	return false;
}

void enforcer_pursue(struct enforcer *enforcer, bool wanted)
{
	static const char *const tracepoints[] = { "sched_switch", "sys_exit" };
	struct generation *generation = monitor_generation(enforcer->monitor);

	for (size_t i = 0; i < ARRAY_SIZE(tracepoints); i++) {
		if (!wanted)
			generation_drop(generation, PART_LINK, tracepoints[i]);
		else if (tracepoint_attach(generation, "pursue_convicts", tracepoints[i]))
			log_line("cannot pursue holders through %s", tracepoints[i]);
	}
}

bool enforcer_carry_out(struct enforcer *enforcer)
{
	auto_convicts struct convicts convicts = {};
	uint64_t processes[MAX_KEYS];
	size_t process_count = list_process_sentences(enforcer->monitor, processes);
	bool is_confined = !sees_all_processes();
	bool remain = is_confined && anyone_awaits_death(enforcer->monitor);

	enforcer_pursue(enforcer, remain);
	if (list_convicts(enforcer->monitor, &convicts))
		return true;
	for (size_t done = 0; done < convicts.count; done += KILL_BATCH) {
		size_t left = convicts.count - done;

		kill_batch(enforcer->monitor, convicts.all + done,
			   left < KILL_BATCH ? left : KILL_BATCH);
	}
	for (size_t i = 0; i < process_count; i++)
		remain |= is_listed(&convicts, processes[i]) ||
			  monitor_command(enforcer->monitor, DMG_COMMAND_LIFT_SENTENCE,
					  processes[i], is_confined);
	return remain;
}

static void add_sighting(struct dmg_violation *violation, const struct dmg_sighting *sighting)
{
	struct dmg_finding *finding = &violation->finding;
	uint32_t pid = DMG_PROCESS_PID(sighting->holder.process);

	if (!violation->holder.process) {
		violation->holder = sighting->holder;
		finding->mapping.address = sighting->address;
		finding->located = true;
	}
	if (sighting->spared) {
		finding->spared = sighting->spared;
		return;
	}
	if (finding->response == DMG_REPORTED)
		finding->response = sighting->response;
	for (uint32_t i = 0; i < finding->holder_count; i++)
		if (finding->holders[i] == pid)
			return;
	if (finding->holder_count < DMG_MAX_HOLDERS)
		finding->holders[finding->holder_count++] = pid;
}

static void run_search(struct enforcer *enforcer, const struct dmg_search *search,
		       struct dmg_violation *violation)
{
	auto_free struct dmg_sighting *sightings = NULL;
	size_t size = 0;

	monitor_state(enforcer->monitor)->searching = *search;
	monitor_iterate(enforcer->monitor, ITERATE_SEARCH, (void **)&sightings, &size);
	for (size_t i = 0; violation && i < size / sizeof(*sightings); i++)
		add_sighting(violation, &sightings[i]);
}

void enforcer_find_holders(struct enforcer *enforcer, struct dmg_violation *violation)
{
	run_search(enforcer, &violation->finding.search, violation);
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

	json_object *record = journal_begin(enforcer->journal, "kill-limit", SEVERITY_HIGH, 0);

	enforcer->memory->kill_limit_window = state->kill_window_start;
	json_set_number(record, "dmguard.limit", limit);
	json_set_format(
		record, "message",
		"the limit of %u kills a minute is reached: further holders are only denied the device",
		limit);
	journal_write(enforcer->journal, record);
}

static void report_quarantine(struct enforcer *enforcer, bool full, uint64_t pages)
{
	json_object *record =
		journal_begin(enforcer->journal, full ? "quarantine-full" : "quarantine-drained",
			      full ? SEVERITY_HIGH : SEVERITY_LOW, 0);

	enforcer->memory->quarantine_full = full;
	json_set_number(record, "dmguard.pages", pages);
	json_set_number(record, "dmguard.limit",
			monitor_policy(enforcer->monitor)->quarantine_limit);
	json_set_text(
		record, "message",
		full ? "the quarantine is full: holders are killed, and their users are denied the device" :
		       "the quarantine is half empty: users have the device again");
	journal_write(enforcer->journal, record);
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
	    !monitor_command(enforcer->monitor, DMG_COMMAND_LIFT_BARS, 0, 0))
		report_quarantine(enforcer, false, pages);
}
