/* SPDX-License-Identifier: GPL-2.0 */
/* Attaches the hooks as planned, and reads what the kernel counts for them. */
#ifndef DMG_HOOKS_H
#define DMG_HOOKS_H

#include <linux/bpf.h>

#include "hook_plan.h"

struct bpf_link;
struct bpf_object;
struct bpf_program;

struct attachment {
	struct bpf_program *program;
	struct bpf_program *twin;
	struct bpf_link *links[2];
};

struct hooks {
	struct hook_plan plan;
	struct attachment attachments[DMG_HOOK_COUNT];
	struct bpf_object *object;
	uint32_t cpus;
};

/* Before opening the object. */
int hooks_claim_sections(void);

/* Before loading: decides for each program whether it loads, and for which function. */
void hooks_aim(struct hooks *hooks, struct bpf_object *object, struct dmg_settings *settings);

/* A hook that cannot attach is lost. Returns those that were refused a trampoline. */
uint64_t hooks_attach(struct hooks *hooks);

/* As plan_lose_hook(), and detaches what is lost. */
void hooks_lose(struct hooks *hooks, enum dmg_hook id, enum hook_gap gap);
void hook_detach(struct hooks *hooks, enum dmg_hook id);

/* How often the kernel skipped the first program of a hook that is on no kprobe. */
uint64_t hook_skips(const struct hooks *hooks, enum dmg_hook id);

/* How often the hook has run. Off kprobes, the kernel counts only while statistics are on. */
uint64_t hook_runs(const struct hooks *hooks, enum dmg_hook id);

/* Attaches a kprobe whose misses are counted. The cookie has the probe's number at its bottom. */
int probe_attach(const struct bpf_object *object, const char *program, const char *function,
		 uint64_t cookie, struct bpf_link **link);

/* The size of a table of calls that wait for their return probe. */
uint32_t room_for_open_calls(uint32_t cpus);

/* Runs a program on the spot. Returns its result, or a negative errno. */
int program_run(const struct bpf_program *program, uint64_t first, uint64_t second, uint64_t third);

/* Both give 0 for a descriptor that is no program. */
struct bpf_prog_info program_info(int program);
uint64_t program_runs(int program);

#endif
