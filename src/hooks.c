// SPDX-License-Identifier: GPL-2.0
#include "hooks.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>

#include "gate.h"
#include "util.h"

#define LSM_PREFIX "bpf_lsm_"

/* What the kernel's BTF says about the hooks. */
struct survey {
	bool has_function[DMG_HOOK_COUNT][MAX_ALTERNATIVES];
	bool has_iommu;
};

static void note_function(struct survey *survey, const char *name)
{
	bool is_lsm = !strncmp(name, LSM_PREFIX, strlen(LSM_PREFIX));

	name += is_lsm ? strlen(LSM_PREFIX) : 0;
	for (int id = 0; id < DMG_HOOK_COUNT; id++) {
		const struct hook_spec *spec = &hook_specs[id];

		for (int i = 0; i < MAX_ALTERNATIVES && spec->functions[i]; i++)
			if (spec->functions[i][0] == name[0] && !strcmp(spec->functions[i], name))
				survey->has_function[id][i] |= is_lsm == (spec->group == GROUP_LSM);
	}
}

/* One pass, since each search by name would be a pass of its own. */
static struct survey survey_kernel(const struct btf *kernel)
{
	struct survey survey = {};

	for (__u32 id = 1; id < btf__type_cnt(kernel); id++) {
		const struct btf_type *type = btf__type_by_id(kernel, id);

		if (btf_is_func(type))
			note_function(&survey, btf__name_by_offset(kernel, type->name_off));
	}
	survey.has_iommu = btf__find_by_name_kind(kernel, "iommu_domain_ops", BTF_KIND_STRUCT) > 0;
	return survey;
}

static const char *find_function(const struct survey *survey, enum dmg_hook id,
				 const struct bpf_program *program)
{
	const struct hook_spec *spec = &hook_specs[id];

	if (spec->group == GROUP_GATE)
		return DMG_GATE_TRACEPOINT;
	if (!spec->functions[0])
		return strchr(bpf_program__section_name(program), '/') + 1;
	for (int i = 0; i < MAX_ALTERNATIVES; i++)
		if (survey->has_function[id][i])
			return spec->functions[i];
	return NULL;
}

static bool group_is_used(enum hook_group group, const struct survey *survey, enum dmg_mode mode)
{
	switch (group) {
	case GROUP_IOMMU:
		return survey->has_iommu;
	case GROUP_LSM:
		return mode != DMG_MODE_AUDIT;
	case GROUP_GATE:
		return mode == DMG_MODE_BLOCK;
	default:
		return true;
	}
}

static enum hook_state first_state(const struct hook_spec *spec, const char *function,
				   const struct survey *survey, enum dmg_mode mode)
{
	if (!group_is_used(spec->group, survey, mode))
		return HOOK_UNUSED;
	if (!function)
		return spec->need == NEED_IF_EXISTS ? HOOK_UNUSED : HOOK_MISSING;
	return spec->gate_stands_in && mode == DMG_MODE_BLOCK ? HOOK_GATED : HOOK_CHOSEN;
}

static void close_links(struct hook *hook)
{
	for (size_t i = 0; i < ARRAY_SIZE(hook->links); i++) {
		close_descriptor(&hook->links[i]);
		hook->links[i] = -1;
	}
}

const struct hook *hooks_vital_gap(const struct hooks *hooks, enum hook_group group)
{
	for (int id = 0; id < DMG_HOOK_COUNT; id++)
		if (hook_specs[id].group == group && hook_specs[id].need == NEED_VITAL &&
		    hooks->all[id].state == HOOK_MISSING)
			return &hooks->all[id];
	return NULL;
}

static void give_up_broken_groups(struct hooks *hooks)
{
	for (int id = 0; id < DMG_HOOK_COUNT; id++) {
		struct hook *hook = &hooks->all[id];
		const struct hook *gap = hooks_vital_gap(hooks, hook_specs[id].group);

		if (!gap || hook->state == HOOK_UNUSED || hook->state == HOOK_MISSING)
			continue;
		close_links(hook);
		hook->error = gap->error;
		hook->state = HOOK_MISSING;
	}
}

static void aim(struct bpf_program *program, const struct hook_spec *spec, const struct hook *hook)
{
	if (!program)
		return;
	bpf_program__set_autoload(program, hook->state == HOOK_CHOSEN);
	if (hook->state == HOOK_CHOSEN && spec->functions[0])
		bpf_program__set_attach_target(program, 0, hook->function);
}

void hooks_choose(struct hooks *hooks, struct bpf_object *object, const struct btf *kernel,
		  enum dmg_mode mode)
{
	const struct survey survey = survey_kernel(kernel);

	for (int id = 0; id < DMG_HOOK_COUNT; id++) {
		const struct hook_spec *spec = &hook_specs[id];
		struct hook *hook = &hooks->all[id];
		char twin[64];

		snprintf(twin, sizeof(twin), "%s_twin", spec->program);
		*hook = (struct hook){
			.program = bpf_object__find_program_by_name(object, spec->program),
			.twin = bpf_object__find_program_by_name(object, twin),
			.links = { -1, -1 },
		};
		hook->function = find_function(&survey, id, hook->program);
		hook->state = first_state(spec, hook->function, &survey, mode);
		hook->function = hook->function ?: spec->functions[0];
	}
	give_up_broken_groups(hooks);
	for (int id = 0; id < DMG_HOOK_COUNT; id++) {
		aim(hooks->all[id].program, &hook_specs[id], &hooks->all[id]);
		aim(hooks->all[id].twin, &hook_specs[id], &hooks->all[id]);
	}
}

/* A trampoline runs the program that came last first, so the twin is attached before it. */
static int attach(struct hook *hook, const char *tracepoint)
{
	const struct bpf_program *programs[] = { hook->twin, hook->program };

	for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
		if (!programs[i])
			continue;
		hook->links[i] = bpf_raw_tracepoint_open(tracepoint, bpf_program__fd(programs[i]));
		if (hook->links[i] < 0)
			return hook->links[i];
	}
	return 0;
}

void hooks_attach(struct hooks *hooks)
{
	for (int id = 0; id < DMG_HOOK_COUNT; id++) {
		struct hook *hook = &hooks->all[id];

		if (hook->state != HOOK_CHOSEN)
			continue;
		hook->error =
			attach(hook, hook_specs[id].group == GROUP_GATE ? hook->function : NULL);
		hook->state = hook->error ? HOOK_MISSING : HOOK_LIVE;
		if (hook->error) {
			close_links(hook);
			give_up_broken_groups(hooks);
		}
	}
}

void hook_detach(struct hook *hook)
{
	if (hook->state == HOOK_LIVE)
		close_links(hook);
}

uint64_t hook_skips(const struct hook *hook)
{
	struct bpf_prog_info info = {};
	__u32 size = sizeof(info);

	if (hook->state != HOOK_LIVE ||
	    bpf_obj_get_info_by_fd(bpf_program__fd(hook->program), &info, &size))
		return 0;
	return info.recursion_misses;
}

const char *hook_state_name(const struct hook *hook)
{
	static const char *const names[] = {
		[HOOK_UNUSED] = "unused", [HOOK_MISSING] = "missing", [HOOK_CHOSEN] = "chosen",
		[HOOK_LIVE] = "live",	  [HOOK_GATED] = "gated",
	};

	return names[hook->state];
}
