/* SPDX-License-Identifier: GPL-2.0 */
/* The BPF side, as the daemon holds it: loading, and every way to talk to it. */
#ifndef DMG_MONITOR_MONITOR_H
#define DMG_MONITOR_MONITOR_H

#include "base/json.h"
#include "events.h"
#include "monitor/hooks.h"
#include "policy.h"

struct monitor;

/* What the command line says about the kernel. */
struct monitor_options {
	const char *btf_path;
	bool kprobes;
};

enum monitor_iterator {
	ITERATE_ADOPT,
	ITERATE_REVIEW,
	ITERATE_REVIEW_RESERVE,
	ITERATE_SEARCH,
	ITERATE_KILL_TARGETS,
	ITERATOR_COUNT,
};

/* What became of the generation that a monitor found. */
enum resumption {
	RESUMED_NO,	  /* there was none */
	RESUMED_KEPT,	  /* it goes on as it is */
	RESUMED_REPLACED, /* new programs run on its tables */
	RESUMED_REBUILT,  /* its tables are of no use */
};

/*
 * Makes a live monitor under the policy, with programs that can carry out the mode. A failure
 * that a weaker mode may escape is left in the obstacle. Any other is logged, and empties it.
 *
 * The generation before, which may be NULL, runs on whatever happens. If it is kept it belongs to
 * the monitor; otherwise the caller is to give it to monitor_succeed().
 */
int monitor_resume(struct monitor **monitor, const struct monitor_options *options,
		   const struct policy *policy, enum dmg_mode mode, struct instance *running,
		   struct error *error);
int monitor_start(struct monitor **monitor, const struct monitor_options *options,
		  const struct policy *policy, enum dmg_mode mode, struct error *error);

/* Takes a generation of this state format as it is. Returns NULL if it is damaged or of another. */
struct monitor *monitor_adopt(struct instance *instance);

/* Marks the monitor's generation as the one that counts, and retires the one before. */
void monitor_commit(struct monitor *monitor, struct instance *running);

enum resumption monitor_resumption(const struct monitor *monitor);

/* Why the tables were rebuilt. */
const char *monitor_rebuild_reason(const struct monitor *monitor);

/*
 * Whether history was turned on over a table of stacks that was sized without it. The old and the
 * new programs must share that table, since records name their stacks by its ids.
 */
bool monitor_is_short_of_stacks(const struct monitor *monitor);

/* Whether this build can read the events in the generation's ring. */
bool monitor_reads_events_of(const struct instance *instance);

/* Has an instance whose events this build reads send the counts that it holds back. */
void monitor_flush_counts_of(const struct instance *instance);

/* Tests the hooks of a live monitor again. */
int monitor_selftest(struct monitor *monitor);

/* From now on the hooks do nothing. The ring and the counters stay readable. */
void monitor_stop(struct monitor *monitor);

/* Stops and detaches it. */
void monitor_free(struct monitor *monitor);

/* Ends the monitor, and returns its generation, which runs on. */
struct instance *monitor_hand_over(struct monitor *monitor);

struct instance *monitor_instance(const struct monitor *monitor);
struct dmg_state *monitor_state(const struct monitor *monitor);
struct dmg_own_state *monitor_own_state(const struct monitor *monitor);
const struct dmg_policy *monitor_policy(const struct monitor *monitor);

/* For a violation that no rule of the policy matches. */
enum dmg_mode monitor_mode(const struct monitor *monitor);

const struct dmg_settings *monitor_settings(const struct monitor *monitor);
const struct hook_plan *monitor_hooks(const struct monitor *monitor);
int monitor_map(const struct monitor *monitor, const char *name);

uint64_t monitor_counter(const struct monitor *monitor, enum dmg_counter counter);

/* Events that the kernel did not show to a hook, nor to its twin. */
uint64_t monitor_missed_events(const struct monitor *monitor, enum dmg_hook hook);

/* What the maps and programs take, as far as it follows from their sizes. */
uint64_t monitor_kernel_bytes(const struct monitor *monitor);

/* Adds the instructions that the verifier went through, under each program's name. */
void monitor_describe_programs(const struct monitor *monitor, json_object *verified);

int monitor_command(const struct monitor *monitor, enum dmg_command command, uint64_t first,
		    uint64_t second);

/* Mends the records by the real tables and the allocator. -EAGAIN asks for another call later. */
int monitor_resynchronize(struct monitor *monitor);

/* Walks over the processes that did not reach the end. */
uint64_t monitor_failed_walks(const struct monitor *monitor);

/* Runs an iterator to its end. The caller frees the output, and may pass NULL to drop it. */
int monitor_iterate(struct monitor *monitor, enum monitor_iterator iterator, void **output,
		    size_t *size);

#endif
