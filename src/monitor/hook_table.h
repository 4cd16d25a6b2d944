/* SPDX-License-Identifier: GPL-2.0 */
/* Which kernel function each hook attaches to. Every name that moves between kernels is here. */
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
	bool gate_stands_in;
};

/* For a hook that is needed only if it exists: a function that shows that it ought to, or NULL. */
extern const char *const hook_witnesses[DMG_HOOK_COUNT];

/* In the order of attachment: what ends a mapping or a call comes before what begins it. */
extern const struct hook_spec hook_specs[DMG_HOOK_COUNT];

#endif
