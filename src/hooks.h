/* SPDX-License-Identifier: GPL-2.0 */
/* Chooses, attaches and watches the hooks. */
#ifndef DMG_HOOKS_H
#define DMG_HOOKS_H

#include <stdint.h>

#include "hook_table.h"

struct bpf_object;
struct bpf_program;
struct btf;

enum hook_state {
	HOOK_UNUSED,  /* this mode or this kernel has no use for it */
	HOOK_MISSING, /* coverage is lost */
	HOOK_CHOSEN,
	HOOK_LIVE,
	HOOK_GATED, /* the gate asks in its place */
};

struct hook {
	enum hook_state state;
	const char *function;
	struct bpf_program *program;
	struct bpf_program *twin;
	int links[2];
	int error; /* why it is missing; 0 when the kernel has no such function */
};

struct hooks {
	struct hook all[DMG_HOOK_COUNT];
};

/* Before loading: decides for each program whether it loads, and for which function. */
void hooks_choose(struct hooks *hooks, struct bpf_object *object, const struct btf *kernel,
		  enum dmg_mode mode);

/* A hook that cannot attach is marked missing. If it is vital, so is its group. */
void hooks_attach(struct hooks *hooks);
void hook_detach(struct hook *hook);

/* The first vital hook of the group that is missing, or NULL. */
const struct hook *hooks_vital_gap(const struct hooks *hooks, enum hook_group group);

/* How often the kernel skipped the hook's first program. */
uint64_t hook_skips(const struct hook *hook);

const char *hook_state_name(const struct hook *hook);

#endif
