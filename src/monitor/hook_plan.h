/* SPDX-License-Identifier: GPL-2.0 */
/* Chooses each hook's kernel function and how to attach to it. Nothing is loaded here. */
#ifndef DMG_MONITOR_HOOK_PLAN_H
#define DMG_MONITOR_HOOK_PLAN_H

#include <stdint.h>

#include "kernel/kernel.h"
#include "monitor/hook_table.h"

#define ALL_HOOKS (~0ULL)

enum hook_state {
	HOOK_UNUSED,  /* this mode or this kernel has no use for it */
	HOOK_MISSING, /* coverage is lost */
	HOOK_CHOSEN,
	HOOK_LIVE,
	HOOK_GATED, /* the gate intercepts the function instead */
};

enum hook_way {
	WAY_TRAMPOLINE,
	WAY_KPROBE,
	WAY_TRACEPOINT,
};

/* Why a hook is missing or unused. */
enum hook_gap {
	GAP_NONE,
	GAP_NO_FUNCTION,
	GAP_PROTOTYPE,
	GAP_NO_IOMMU,
	GAP_NO_KERNEL_TABLE,
	GAP_NO_LSM,
	GAP_LSM_INACTIVE,
	GAP_NO_TRAMPOLINE,
	GAP_NO_KPROBES,
	GAP_REFUSED,
	GAP_SILENT,
	GAP_IN_GROUP,
	GAP_NO_KVM,
	GAP_NO_TDP_MMU,
	GAP_NO_MODULE_BTF,
};

/* What the last self-test saw. */
enum hook_proof {
	PROOF_UNTRIED,
	PROOF_FIRED,
	PROOF_SILENT,
};

struct hook {
	enum hook_state state;
	enum hook_way way;
	enum hook_gap gap;
	enum hook_proof proof;
	enum dmg_form form;
	char function[48];
	bool at_return;
	int function_id; /* in BTF */
	int error;	 /* with GAP_REFUSED */
};

struct hook_plan {
	struct hook all[DMG_HOOK_COUNT];
};

/* The hooks in avoid_trampolines run on kprobes even where the kernel has trampolines. */
void plan_hooks(struct hook_plan *plan, const struct kernel *kernel, enum dmg_mode mode,
		uint64_t avoid_trampolines);

/* Marks the hook as missing. If it is vital, the rest of its group is marked too. */
void plan_lose_hook(struct hook_plan *plan, enum dmg_hook id, enum hook_gap gap);

/* The missing vital hook that keeps the group off, or NULL. */
const struct hook *plan_vital_gap(const struct hook_plan *plan, enum hook_group group);

/* The missing hook without which the monitor cannot run at all, or NULL. */
const struct hook *plan_fatal_gap(const struct hook_plan *plan);

/* For BPF LSM programs that attached, but that the kernel does not call. */
void plan_drop_denial(struct hook_plan *plan);

/* Whether the kernel itself rules out the LSM hooks, so that containment can only kill. */
bool plan_lacks_denial(const struct hook_plan *plan);

const char *hook_state_name(const struct hook *hook);
const char *hook_way_name(const struct hook *hook);
const char *hook_proof_name(const struct hook *hook);

/* Why the hook is missing, unused or silent, with the remedy. */
struct error hook_error(const struct hook *hook);

#endif
