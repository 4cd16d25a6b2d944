/* SPDX-License-Identifier: GPL-2.0 */
/* Tells the daemon when a module comes and goes, and whether it was used before its profile. */
#ifndef DMG_HOOKS_MODULES_H
#define DMG_HOOKS_MODULES_H

#include "state/owners.h"

INLINE u64 hash_of_module(u64 module)
{
	char name[DMG_MODULE_TEXT] = {};
	u64 hash = settings.seed;

	BPF_CORE_READ_STR_INTO(&name, (struct module *)module, name);
	for (u32 i = 0; i < sizeof(name) && name[i]; i++)
		hash = dmg_hash_byte(hash, name[i]);
	return hash;
}

struct changed_module {
	u64 address;
	u64 name;
};

GLOBAL_FUNC int note_module(u32 slot, u64 address, u64 name)
{
	struct dmg_driver_module *known = &state.modules[index_below(slot, DMG_DRIVER_MODULES)];

	if (READ_ONCE(known->name) == name) {
		atomic_fetch_add(&known->changes, 1);
		WRITE_ONCE(known->address, address);
	} else if (READ_ONCE(known->address) == address) {
		WRITE_ONCE(known->address, 0);
	}
	return 0;
}

static long note_module_callback(u32 slot, const struct changed_module *module)
{
	note_module(slot, module->address, module->name);
	return LOOP_ON;
}

/* On module_load and module_free, so that the daemon can attach or detach the profile. */
SEC("raw_tp")
int modules_changed(u64 *ctx)
{
	struct changed_module module = { ctx[0], hash_of_module(ctx[0]) };

	forget_module(ctx[0]);
	bpf_loop(DMG_DRIVER_MODULES, note_module_callback, &module, 0);
	wake_daemon(DMG_WAKEUP_MODULES);
	return 0;
}

/* A module that loads takes a reference to those it needs, and so does the daemon's kprobe. */
INLINE bool task_is_a_user(struct task_struct *task)
{
	if (BPF_CORE_READ(task, flags) & PF_KTHREAD || process_cookie(task) == state.daemon)
		return false;
	return !settings.kernel_has_btf ||
	       !syscall_loads_module((void *)bpf_task_pt_regs(bpf_get_current_task_btf()));
}

/* On module_get, which an open passes if the device's operations name their owner. */
SEC("raw_tp")
int module_used(u64 *ctx)
{
	u32 slot = 0;

	while (slot < DMG_DRIVER_MODULES && state.modules[slot].address != ctx[0])
		slot++;
	if (slot == DMG_DRIVER_MODULES)
		return 0;

	struct dmg_driver_module *known = &state.modules[index_below(slot, DMG_DRIVER_MODULES)];

	if (READ_ONCE(known->changes) != READ_ONCE(known->changes_handled) &&
	    task_is_a_user(current_task())) {
		atomic_fetch_add(&known->early_uses, 1);
		wake_daemon(DMG_WAKEUP_MODULES);
	}
	return 0;
}

/* Lists the character devices of modules that a process has open. */
SEC("iter/task_file")
int list_device_files(struct bpf_iter__task_file *ctx)
{
	struct file *file = (struct file *)address_of(ctx->file);
	u64 owner = (u64)BPF_CORE_READ(file, f_op, owner);

	if (!owner || file_type(file) != S_IFCHR)
		return 0;

	struct dmg_device_file found = { .file = (u64)file, .module = hash_of_module(owner) };

	bpf_seq_write(ctx->meta->seq, &found, sizeof(found));
	return 0;
}

#endif
