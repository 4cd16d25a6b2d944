/* SPDX-License-Identifier: GPL-2.0 */
/* The hooks of include/hook_list.h, as the daemon needs them. */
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
	GROUP_IOMMU,
	GROUP_LSM,
	GROUP_GATE,
	GROUP_COUNT,
};

enum hook_need {
	NEED_VITAL,	/* without it its group stays off: no maps are tracked without unmaps */
	NEED_WANTED,	/* without it coverage is lost */
	NEED_IF_EXISTS, /* the kernel lacks the function only where it lacks the feature */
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
	const char *witness; /* with NEED_IF_EXISTS: if the kernel has this function, it needs the
				hook */
	bool gate_stands_in; /* in block mode the gate calls the core in the hook's place */
	bool needs_return_probe; /* where it runs on kprobes */
};

extern const struct hook_spec hook_specs[DMG_HOOK_COUNT];

#endif
