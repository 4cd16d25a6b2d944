/* SPDX-License-Identifier: GPL-2.0 */
/* Attaches the hooks as planned, and reads what the kernel counts for them. */
#ifndef DMG_MONITOR_HOOKS_H
#define DMG_MONITOR_HOOKS_H

#include "monitor/instance.h"

struct bpf_object;

/* Before opening the object. */
int hooks_claim_sections(void);

/* Before loading: decides for each program whether it loads, and for which function. */
void hooks_aim(struct pinned_metadata *metadata, struct bpf_object *object);

/* A hook that cannot attach is lost. Returns those that were refused a trampoline. */
uint64_t hooks_attach(struct instance *instance);

/* Whether each live hook has its links. */
bool hooks_are_whole(const struct instance *instance);

/* As plan_lose_hook(), and detaches what is lost. */
void hooks_lose(struct instance *instance, enum dmg_hook id, enum hook_gap gap);

/* The first program of a hook that is on no kprobe. */
int hook_program(const struct instance *instance, enum dmg_hook id);

/* How often the kernel skipped that program. */
uint64_t hook_skips(const struct instance *instance, enum dmg_hook id);

/* How often the hook has run. Off kprobes, the kernel counts only while statistics are on. */
uint64_t hook_runs(const struct instance *instance, enum dmg_hook id);

/* Attaches a kprobe whose misses are counted. The cookie has the probe's number at its bottom. */
int probe_attach(struct instance *instance, const char *program, const char *function,
		 uint64_t cookie);
void probe_detach(struct instance *instance, uint32_t probe);
bool probe_is_attached(const struct instance *instance, uint32_t probe);

/* The link takes the tracepoint's name. */
int tracepoint_attach(struct instance *instance, const char *program, const char *tracepoint);

/* The size of a table of calls that wait for their return probe. */
uint32_t room_for_open_calls(uint32_t cpus);

/* Runs a program on the spot. Returns its result, or a negative errno. */
int program_run(const struct instance *instance, const char *program, uint64_t first,
		uint64_t second, uint64_t third);

#endif
