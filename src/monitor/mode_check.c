// SPDX-License-Identifier: GPL-2.0
#include "monitor/mode_check.h"

#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "monitor/gate_state.h"

static int livepatch_is_in_the_way(const char *function, struct error *error)
{
	return error_set(
		error,
		"a livepatch or another tracer already redirects %.100s, which the gate needs: remove it, or reboot into the patched kernel",
		function);
}

static bool modules_need_signing(void)
{
	char enforced[4];

	text_read_line("/sys/module/module/parameters/sig_enforce", enforced, sizeof(enforced));
	return enforced[0] == 'Y' || kernel_is_locked_down();
}

static int check_gate_module(const struct kernel *kernel, struct error *error)
{
	char abi[16];

	if (!kernel_symbol(kernel, "ftrace_set_filter") || !kernel_symbol(kernel, "load_module"))
		return error_set(
			error,
			"this kernel cannot run the gate: use one with CONFIG_MODULES and CONFIG_DYNAMIC_FTRACE");
	if (!text_read_line(GATE_PARAMETERS "abi", abi, sizeof(abi)))
		return error_set(
			error,
			"the gate module is not loaded: install the package dmguard-gate-dkms with this kernel's headers, or build it with `make gate`%s and load " DMG_GATE_MODULE
			".ko",
			modules_need_signing() ?
				", sign it as lockdown or module.sig_enforce demands," :
				"");
	if (strtol(abi, NULL, 10) != DMG_GATE_ABI)
		return error_set(
			error,
			"the gate module belongs to another version of dmguard: rebuild and reload it");
	return 0;
}

static int check_gated_maps(const struct hook_plan *plan, struct error *error)
{
	for (int id = 0; id < DMG_HOOK_COUNT; id++) {
		const struct hook *hook = &plan->all[id];

		if (hook_specs[id].group == GROUP_PAGES || !hook_specs[id].replaced_by_gate)
			continue;
		if (hook->state == HOOK_MISSING)
			return error_set(
				error, "%s cannot be gated on this kernel: use a supported kernel",
				hook->function);
	}
	return 0;
}

int mode_check_planned(enum dmg_mode mode, const struct kernel *kernel,
		       const struct hook_plan *plan, struct error *error)
{
	const struct hook *gap = plan_vital_gap(plan, GROUP_LSM);

	if (mode == DMG_MODE_AUDIT)
		return 0;
	if (kernel->btf_path)
		return error_set(
			error,
			"only a kernel with BTF of its own lets BPF find the holders: use one with CONFIG_DEBUG_INFO_BTF=y");
	if (gap)
		return error_set(error, "%.500s", hook_error(gap).text);
	if (mode != DMG_MODE_BLOCK)
		return 0;

	const char *patched = gate_livepatched_function(plan);

	if (patched)
		return livepatch_is_in_the_way(patched, error);
	return check_gated_maps(plan, error) ?: check_gate_module(kernel, error);
}

static int check_gate(const struct hook_plan *plan, struct error *error)
{
	const struct hook *gate = &plan->all[DMG_HOOK_GATE];
	char function[128];

	if (gate->error == -EBUSY) {
		text_read_line(GATE_PARAMETERS "conflict", function, sizeof(function));
		return livepatch_is_in_the_way(function, error);
	}
	if (gate->state != HOOK_LIVE)
		return error_set(
			error,
			"the gate is not working (%s): reload the module, with kernel.ftrace_enabled=1",
			gate->error ? strerror(-gate->error) : "it sends no requests");
	for (int id = 0; id < DMG_HOOK_COUNT; id++) {
		const struct hook *hook = &plan->all[id];

		if (hook->state == HOOK_GATED &&
		    (hook->proof == PROOF_SILENT || !gate_lists("functions", id, hook)))
			return error_set(
				error,
				"the gate does not see every call behind %s: use a supported kernel, and a gate that was built for it",
				hook->function);
	}
	return check_gated_maps(plan, error);
}

int mode_check_attached(enum dmg_mode mode, const struct hook_plan *plan, struct error *error)
{
	const struct hook *gap = plan_vital_gap(plan, GROUP_LSM);

	if (gap)
		return error_set(error, "BPF LSM cannot attach: %.400s", hook_error(gap).text);
	return mode == DMG_MODE_BLOCK ? check_gate(plan, error) : 0;
}
