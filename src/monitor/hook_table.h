/* SPDX-License-Identifier: GPL-2.0 */
/* The daemon's table of hooks, generated from include/hook_list.h. */
#ifndef DMG_MONITOR_HOOK_TABLE_H
#define DMG_MONITOR_HOOK_TABLE_H

#include <stdbool.h>

#include "state.h"

#define HOOK_BIT(id)	 (1ULL << (id))
#define MAX_ALTERNATIVES 3

enum hook_group {
	GROUP_CORE,
	GROUP_PAGES,
	GROUP_CPU,
	GROUP_KERNEL,
	GROUP_IOMMU,
	GROUP_LSM,
	GROUP_GATE,
	GROUP_KVM,
	GROUP_COUNT,
};

enum hook_need {
	NEED_VITAL,	/* without it the group stays off, as map hooks need unmap hooks */
	NEED_WANTED,	/* without it coverage is lost */
	NEED_IF_EXISTS, /* only kernels with a certain feature have the function */
};

struct alternative {
	const char *function;
	const char *parameters; /* as kernel_function_takes() wants them; NULL for a tracepoint */
	enum dmg_form form;
};

struct hook_spec {
	const char *program;
	enum hook_group group;
	enum hook_need need;
	struct alternative alternatives[MAX_ALTERNATIVES]; /* the first that fits is taken */
	/* With NEED_IF_EXISTS: a kernel that has this function must have the hook's too. */
	const char *expected_with;
	const char *beside_gate; /* the tracepoint that serves instead in block mode, on x86 */
	const char *caller;    /* or the function that does, for an exit that needs no arguments */
	bool replaced_by_gate; /* in block mode the gate calls the core in the hook's place */
	bool only_cleans_up;   /* a skip costs a further look later, and no coverage */
	bool unpreempted;      /* on a kprobe where those are cheap, since nothing preempts one */
	bool needs_return_probe; /* if it runs on kprobes */
};

extern const struct hook_spec hook_specs[DMG_HOOK_COUNT];

#endif
