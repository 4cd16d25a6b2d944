// SPDX-License-Identifier: GPL-2.0
#include "drivers/kvm.h"

#include <bpf/bpf.h>
#include <sys/param.h>

#include "base/util.h"
#include "drivers/driver_programs.h"
#include "kernel/btf_types.h"
#include "kernel/footprint.h"
#include "kernel/iterate.h"
#include "kernel/modules.h"

#define MODULE "kvm"

static const struct {
	enum dmg_hook id;
	const char *program;
} probes[] = { { DMG_HOOK_VM_END, "vm_end_probe" }, { DMG_HOOK_SPTE, "spte_probe" } };

static struct hook *hook_at(struct monitor *monitor, size_t probe)
{
	return &monitor_instance(monitor)->metadata->plan.all[probes[probe].id];
}

static uint32_t mask_of(const struct btf *btf, __u32 role, const char *name)
{
	struct member member;

	if (!type_member(btf, role, name, &member) || member.bit_offset + member.bits > 32)
		return 0;
	return (uint32_t)(((1ULL << member.bits) - 1) << member.bit_offset);
}

static bool read_offsets(const struct btf *btf, struct dmg_kvm *offsets)
{
	int vm = btf__find_by_name_kind(btf, "kvm", BTF_KIND_STRUCT);
	int table = btf__find_by_name_kind(btf, "kvm_mmu_page", BTF_KIND_STRUCT);
	struct member mm, arch, roots, link, role, spt;

	if (vm <= 0 || table <= 0 || !type_member(btf, vm, "mm", &mm) ||
	    !type_member(btf, vm, "arch", &arch) ||
	    !type_member(btf, arch.type, "tdp_mmu_roots", &roots) ||
	    !type_member(btf, table, "link", &link) || !type_member(btf, table, "role", &role) ||
	    !type_member(btf, table, "spt", &spt) ||
	    mask_of(btf, role.type, "level") != DMG_KVM_ROLE_LEVEL ||
	    !mask_of(btf, role.type, "invalid"))
		return false;
	offsets->mm = mm.bit_offset / 8;
	offsets->roots = (arch.bit_offset + roots.bit_offset) / 8;
	offsets->link = link.bit_offset / 8;
	offsets->role = role.bit_offset / 8;
	offsets->spt = spt.bit_offset / 8;
	offsets->other_roles = mask_of(btf, role.type, "invalid") | mask_of(btf, role.type, "smm") |
			       mask_of(btf, role.type, "guest_mode") |
			       mask_of(btf, role.type, "is_mirror");
	return true;
}

static void find_function(struct hook *hook, const struct hook_spec *spec, struct btf *btf)
{
	hook->gap = GAP_NO_FUNCTION;
	for (int i = 0; hook->gap && i < MAX_ALTERNATIVES && spec->alternatives[i].function; i++) {
		const struct alternative *alternative = &spec->alternatives[i];
		int function = own_type_named(btf, alternative->function, BTF_KIND_FUNC);

		if (function <= 0)
			continue;
		snprintf(hook->function, sizeof(hook->function), "%s", alternative->function);
		hook->gap = kernel_function_takes(&(struct kernel){ .btf = btf }, function,
						  alternative->parameters) ?
				    GAP_NONE :
				    GAP_PROTOTYPE;
	}
}

static void detach(struct monitor *monitor, enum hook_state state, enum hook_gap gap)
{
	for (size_t i = 0; i < ARRAY_SIZE(probes); i++) {
		uint32_t probe = DMG_PROBE(probes[i].id, false);

		bool was_live = hook_at(monitor, i)->state == HOOK_LIVE;
		uint64_t before = was_live ? monitor_missed_events(monitor, probes[i].id) : 0;

		/* The kernel frees a probe's counters with it, but losses must never go down. */
		monitor_own_state(monitor)->probes[probe].hits = 0;
		if (before)
			monitor_own_state(monitor)->extra_losses[probes[i].id] +=
				before - MIN(before, monitor_missed_events(monitor, probes[i].id));
		hook_at(monitor, i)->state = state;
		hook_at(monitor, i)->gap = gap;
		probe_detach(monitor_instance(monitor), probe);
	}
}

static enum hook_gap plan(struct monitor *monitor, struct kernel *kernel, const char *btf_path)
{
	enum hook_gap gap = GAP_NONE;
	struct btf *btf = NULL;
	struct error error;

	if (kernel_open_btf(kernel, btf_path, &error) || kernel->btf_path ||
	    module_open_btf(MODULE, &(struct module_btfs){}, kernel->btf, &btf, &error))
		return GAP_NO_MODULE_BTF;
	for (size_t i = 0; i < ARRAY_SIZE(probes); i++) {
		find_function(hook_at(monitor, i), &hook_specs[probes[i].id], btf);
		gap = gap ?: hook_at(monitor, i)->gap;
	}
	if (!gap && !read_offsets(btf, &monitor_state(monitor)->kvm))
		gap = GAP_PROTOTYPE;
	module_close_btf(btf, kernel->btf);
	return gap;
}

static int adopt_vms(struct monitor *monitor)
{
	int program = instance_get(monitor_instance(monitor), PART_PROGRAM, "list_vms");
	auto_close int link = bpf_link_create(program, 0, BPF_TRACE_ITER, NULL);
	int err = link < 0 ? link : iterate(link, false, NULL, NULL);

	monitor_state(monitor)->kvm.are_vms_listed = !err;
	__atomic_fetch_or(&monitor_state(monitor)->wakeups, DMG_WAKEUP_WALK, __ATOMIC_SEQ_CST);
	return err;
}

static int attach(struct monitor *monitor, const struct kernel *kernel)
{
	int err = driver_programs_load_for_kvm(monitor, kernel);

	for (size_t i = 0; !err && i < ARRAY_SIZE(probes); i++)
		err = probe_attach(monitor_instance(monitor), probes[i].program,
				   hook_at(monitor, i)->function, DMG_PROBE(probes[i].id, false));
	/* An instance that takes over the maps has their VMs too. */
	if (!err && !monitor_state(monitor)->kvm.are_vms_listed)
		err = adopt_vms(monitor);
	return err;
}

void kvm_update(struct monitor *monitor, const char *btf_path)
{
	struct dmg_kvm *kvm = &monitor_state(monitor)->kvm;
	uint64_t load_id = module_load_id(MODULE);
	struct kernel kernel = {};

	if (hook_at(monitor, 0)->gap == GAP_NO_TDP_MMU ||
	    (load_id == kvm->load_id && (hook_at(monitor, 0)->state != HOOK_UNUSED) == !!load_id))
		return;
	detach(monitor, HOOK_UNUSED, GAP_NO_KVM);
	kvm->are_vms_listed &= load_id == kvm->load_id;
	kvm->load_id = load_id;
	if (!load_id)
		return;

	enum hook_gap gap = plan(monitor, &kernel, btf_path);
	int err = gap ? 0 : attach(monitor, &kernel);

	for (size_t i = 0; i < ARRAY_SIZE(probes); i++) {
		hook_at(monitor, i)->state = HOOK_LIVE;
		hook_at(monitor, i)->way = WAY_KPROBE;
		hook_at(monitor, i)->error = err;
	}
	if (gap || err) {
		kvm->are_vms_listed = false;
		detach(monitor, HOOK_MISSING, gap ?: GAP_REFUSED);
	}
	kernel_close(&kernel);
	footprint_shrink();
}
