/* SPDX-License-Identifier: GPL-2.0 */
/* The BPF side, as the daemon holds it: loading, and every way to talk to it. */
#ifndef DMG_MONITOR_H
#define DMG_MONITOR_H

#include "events.h"
#include "hooks.h"
#include "json.h"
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
	ITERATE_CONVICTS,
	ITERATOR_COUNT,
};

/*
 * Loads, attaches and tests everything for the mode, and picks up the mappings that exist. A
 * failure that a weaker mode may escape is left in the obstacle. Any other is logged, and empties
 * it.
 */
int monitor_start(struct monitor **monitor, const struct monitor_options *options,
		  const struct policy *policy, enum dmg_mode mode, struct obstacle *obstacle);

/* Tests the hooks of a live monitor again. */
int monitor_selftest(struct monitor *monitor);

/* Detaching leaves the ring and the counters readable. */
void monitor_detach(struct monitor *monitor);
void monitor_free(struct monitor *monitor);

struct dmg_state *monitor_state(const struct monitor *monitor);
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

/* Walks over the processes that did not reach the end. */
uint64_t monitor_failed_walks(const struct monitor *monitor);

/* Runs an iterator to its end. The caller frees the output, and may pass NULL to drop it. */
int monitor_iterate(struct monitor *monitor, enum monitor_iterator iterator, void **output,
		    size_t *size);

#endif
