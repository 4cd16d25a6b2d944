// SPDX-License-Identifier: GPL-2.0
#include "monitor/hook_plan.h"

#include <string.h>

#include "base/text.h"
#include "kernel/iommu_groups.h"

static struct hook named(struct hook hook, const char *function)
{
	snprintf(hook.function, sizeof(hook.function), "%s", function);
	return hook;
}

static struct hook find_function(const struct kernel *kernel, const struct hook_spec *spec)
{
	const char *first = spec->alternatives[0].function;
	struct hook hook = named((struct hook){ .gap = GAP_NO_FUNCTION }, first);

	if (!spec->alternatives[0].parameters)
		return named((struct hook){ .way = WAY_TRACEPOINT }, first);
	for (int i = 0; i < MAX_ALTERNATIVES && spec->alternatives[i].function; i++) {
		const struct alternative *alternative = &spec->alternatives[i];
		int function = kernel_symbol(kernel, alternative->function);

		if (!function)
			continue;
		if (kernel_function_takes(kernel, function, alternative->parameters))
			return named(
				(struct hook){ .function_id = function, .form = alternative->form },
				alternative->function);
		hook = named((struct hook){ .gap = GAP_PROTOTYPE }, alternative->function);
	}
	return hook;
}

static bool mode_uses(enum dmg_mode mode, enum hook_group group)
{
	if (group == GROUP_GATE)
		return mode == DMG_MODE_BLOCK;
	return group != GROUP_LSM || mode != DMG_MODE_AUDIT;
}

static bool ought_to_exist(const struct kernel *kernel, enum dmg_hook id)
{
	return hook_specs[id].expected_with && kernel_symbol(kernel, hook_specs[id].expected_with);
}

static struct hook without(struct hook hook, enum hook_state state, enum hook_gap gap)
{
	hook.state = state;
	hook.gap = gap;
	return hook;
}

/*
 * The kernel skips a program on a trampoline for as long as a preempted task is inside it, which
 * any user can bring about. A kprobe that stands on ftrace costs little more.
 */
static bool prefers_kprobe(const struct kernel *kernel, const struct hook_spec *spec,
			   const struct hook *hook)
{
	return spec->unpreempted && hook->form != DMG_FORM_PER_VMA && kernel->has_kprobes &&
	       kernel_symbol(kernel, "kprobe_ftrace_handler");
}

/*
 * A function that has both the gate and a trampoline costs a walk of all ftrace users, at each
 * call. The tracepoint does not tell of a failure, which matters only for a table that cannot be
 * read. On x86 that is rare, and its mappings are then no longer trusted.
 */
static bool prefers_tracepoint(const struct hook_spec *spec, enum dmg_mode mode)
{
#ifdef __x86_64__
	return spec->beside_gate && mode == DMG_MODE_BLOCK;
#else
	(void)spec, (void)mode;
	return false;
#endif
}

/* For the same reason. But the caller also serves the devices that no IOMMU translates for. */
static bool prefers_caller(const struct kernel *kernel, const struct hook_spec *spec,
			   enum dmg_mode mode)
{
	return spec->caller && mode == DMG_MODE_BLOCK && kernel->has_trampolines &&
	       kernel_symbol(kernel, spec->caller) && iommu_translates_any(SYSFS);
}

static enum hook_gap denial_gap(const struct kernel *kernel)
{
	char active[256];

	if (!kernel->has_trampolines)
		return GAP_NO_TRAMPOLINE;
	if (find_function(kernel, &hook_specs[DMG_HOOK_LSM_OPEN]).gap == GAP_NO_FUNCTION)
		return GAP_NO_LSM;
	/* Where securityfs is not mounted, only the self-test can tell. */
	if (text_read_line("/sys/kernel/security/lsm", active, sizeof(active)) &&
	    !text_has_word(active, ",", "bpf"))
		return GAP_LSM_INACTIVE;
	return GAP_NONE;
}

static struct hook plan_hook(const struct kernel *kernel, enum dmg_hook id, enum dmg_mode mode,
			     bool avoid_trampoline)
{
	const struct hook_spec *spec = &hook_specs[id];
	struct hook hook = find_function(kernel, spec);

	if (!mode_uses(mode, spec->group))
		return without(hook, HOOK_UNUSED, GAP_NONE);
#ifndef __x86_64__
	if (spec->group == GROUP_KERNEL)
		return without(hook, HOOK_UNUSED, GAP_NO_KERNEL_TABLE);
	if (spec->group == GROUP_KVM)
		return without(hook, HOOK_UNUSED, GAP_NO_TDP_MMU);
#endif
	if (spec->group == GROUP_KVM)
		return without(hook, HOOK_UNUSED, GAP_NO_KVM);
	if (spec->group == GROUP_IOMMU && !kernel->has_iommu)
		return without(hook, HOOK_UNUSED, GAP_NO_IOMMU);
	if (spec->group == GROUP_LSM && denial_gap(kernel))
		return without(hook, HOOK_UNUSED, denial_gap(kernel));
	if (hook.gap == GAP_NO_FUNCTION && spec->need == NEED_IF_EXISTS &&
	    !ought_to_exist(kernel, id))
		return without(hook, HOOK_UNUSED, hook.gap);
	if (hook.gap)
		return without(hook, HOOK_MISSING, hook.gap);

	if (prefers_tracepoint(spec, mode))
		hook = named((struct hook){ .way = WAY_TRACEPOINT }, spec->beside_gate);
	if (!avoid_trampoline && prefers_caller(kernel, spec, mode))
		hook = named((struct hook){ .function_id = kernel_symbol(kernel, spec->caller) },
			     spec->caller);
	hook.state = spec->replaced_by_gate && mode == DMG_MODE_BLOCK ? HOOK_GATED : HOOK_CHOSEN;
	if (hook.state == HOOK_GATED || hook.way == WAY_TRACEPOINT || spec->group == GROUP_LSM ||
	    (kernel->has_trampolines && !avoid_trampoline && !prefers_kprobe(kernel, spec, &hook)))
		return hook;
	hook.way = WAY_KPROBE;
	if (!kernel->has_kprobes)
		return without(hook, HOOK_MISSING, GAP_NO_KPROBES);
	/* Kprobes do not nest, so one copy of the core is all that they can use. */
	if (spec->group == GROUP_CORE && id != DMG_HOOK_CORE_FIRST)
		return without(hook, HOOK_UNUSED, GAP_NONE);
	return hook;
}

void plan_lose_hook(struct hook_plan *plan, enum dmg_hook id, enum hook_gap gap)
{
	plan->all[id] = without(plan->all[id], HOOK_MISSING, gap);
	for (int other = 0; hook_specs[id].need == NEED_VITAL && other < DMG_HOOK_COUNT; other++) {
		struct hook *hook = &plan->all[other];

		if (hook_specs[other].group == hook_specs[id].group && hook->state != HOOK_UNUSED &&
		    hook->state != HOOK_MISSING)
			*hook = without(*hook, HOOK_MISSING, GAP_IN_GROUP);
	}
}

void plan_hooks(struct hook_plan *plan, const struct kernel *kernel, enum dmg_mode mode,
		uint64_t avoid_trampolines)
{
	for (int id = 0; id < DMG_HOOK_COUNT; id++)
		plan->all[id] = plan_hook(kernel, id, mode, avoid_trampolines & HOOK_BIT(id));
	for (int id = 0; id < DMG_HOOK_COUNT; id++)
		if (plan->all[id].state == HOOK_MISSING)
			plan_lose_hook(plan, id, plan->all[id].gap);
}

const struct hook *plan_vital_gap(const struct hook_plan *plan, enum hook_group group)
{
	for (int id = 0; id < DMG_HOOK_COUNT; id++)
		if (hook_specs[id].group == group && hook_specs[id].need == NEED_VITAL &&
		    plan->all[id].state == HOOK_MISSING && plan->all[id].gap != GAP_IN_GROUP)
			return &plan->all[id];
	return NULL;
}

const struct hook *plan_fatal_gap(const struct hook_plan *plan)
{
	const struct hook *gap =
		plan_vital_gap(plan, GROUP_CORE) ?: plan_vital_gap(plan, GROUP_PAGES);
	enum hook_state iommu = plan->all[DMG_HOOK_IOMMU_UNMAP].state;

	if (!gap && (iommu == HOOK_MISSING || iommu == HOOK_UNUSED))
		gap = plan_vital_gap(plan, GROUP_CPU);
	return gap;
}

void plan_drop_denial(struct hook_plan *plan)
{
	for (int id = 0; id < DMG_HOOK_COUNT; id++) {
		if (hook_specs[id].group != GROUP_LSM)
			continue;
		plan->all[id] = without(plan->all[id], HOOK_UNUSED, GAP_LSM_INACTIVE);
		plan->all[id].proof = PROOF_UNTRIED;
	}
}

bool plan_lacks_denial(const struct hook_plan *plan)
{
	const struct hook *hook = &plan->all[DMG_HOOK_LSM_OPEN];

	return hook->state == HOOK_UNUSED && hook->gap;
}

const char *hook_state_name(const struct hook *hook)
{
	static const char *const names[] = {
		[HOOK_UNUSED] = "unused", [HOOK_MISSING] = "missing", [HOOK_CHOSEN] = "available",
		[HOOK_LIVE] = "live",	  [HOOK_GATED] = "gated",
	};

	return names[hook->state];
}

const char *hook_way_name(const struct hook *hook)
{
	static const char *const names[] = {
		[WAY_TRAMPOLINE] = "trampoline",
		[WAY_KPROBE] = "kprobe",
		[WAY_TRACEPOINT] = "tracepoint",
	};

	return hook->state == HOOK_GATED ? "gate" : names[hook->way];
}

const char *hook_proof_name(const struct hook *hook)
{
	static const char *const names[] = {
		[PROOF_UNTRIED] = "untried",
		[PROOF_FIRED] = "fired",
		[PROOF_SILENT] = "silent",
	};

	return names[hook->proof];
}

struct error hook_error(const struct hook *hook)
{
	static const char *const reasons[] = {
		[GAP_NONE] = "it is not needed",
		[GAP_NO_FUNCTION] =
			"the kernel has inlined or renamed the function: use a supported kernel or a newer dmguard",
		[GAP_PROTOTYPE] =
			"the function takes other arguments than dmguard knows: use a supported kernel or a newer dmguard",
		[GAP_NO_IOMMU] = "the kernel has no IOMMU support (CONFIG_IOMMU_API)",
		[GAP_NO_KERNEL_TABLE] = "the kernel's own page table is read only on x86-64",
		[GAP_NO_KVM] = "the daemon attaches it only while KVM is loaded",
		[GAP_NO_TDP_MMU] = "KVM's tables are read only on x86-64",
		[GAP_NO_MODULE_BTF] =
			"KVM has no BTF: use a kernel with CONFIG_DEBUG_INFO_BTF_MODULES=y",
		[GAP_NO_LSM] = "this kernel has no BPF LSM: use one with CONFIG_BPF_LSM=y",
		[GAP_LSM_INACTIVE] =
			"BPF LSM is not active: add bpf to the lsm= list on the kernel command line",
		[GAP_NO_TRAMPOLINE] =
			"BPF LSM needs trampolines: use a kernel with CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS and BTF of its own",
		[GAP_NO_KPROBES] =
			"it gets no trampoline, and the kernel has no kprobes: use one with CONFIG_KPROBE_EVENTS",
		[GAP_SILENT] =
			"it attaches but does not fire: check that kernel.ftrace_enabled is 1 and kprobes are enabled; else the kernel has inlined the function",
		[GAP_IN_GROUP] = "a hook that it depends on is missing",
	};
	struct error error;

	if (hook->gap == GAP_REFUSED)
		snprintf(
			error.text, sizeof(error.text),
			"the kernel refuses it (%s): set kernel.ftrace_enabled=1, and end any other tracer of the function",
			strerror(-hook->error));
	else if (hook->gap == GAP_NO_FUNCTION && hook->state == HOOK_UNUSED)
		snprintf(error.text, sizeof(error.text), "this kernel does without the function");
	else
		snprintf(error.text, sizeof(error.text), "%s",
			 reasons[hook->proof == PROOF_SILENT ? GAP_SILENT : hook->gap]);
	return error;
}
