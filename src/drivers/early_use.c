// SPDX-License-Identifier: GPL-2.0
#include "drivers/early_use.h"

#include <bpf/bpf.h>

#include "base/util.h"
#include "kernel/iterate.h"
#include "kernel/modules.h"
#include "monitor/policy_table.h"

/* The slot with this name, or else the first free one, or -1. */
static int slot_of(struct monitor *monitor, const char *module)
{
	const struct dmg_driver_module *modules = monitor_state(monitor)->modules;
	uint64_t name = rule_name(monitor, module);

	for (int slot = 0; slot < DMG_DRIVER_MODULES; slot++)
		if (modules[slot].name == name || !modules[slot].name)
			return slot;
	return -1;
}

void early_use_watch(struct monitor *monitor, const struct profile *profile)
{
	for (size_t i = 0; profile_module(profile, i); i++) {
		int slot = slot_of(monitor, profile_module(profile, i));

		if (slot >= 0)
			monitor_state(monitor)->modules[slot].name =
				rule_name(monitor, profile_module(profile, i));
	}
}

void early_use_begin_round(struct monitor *monitor, struct early_uses *round)
{
	for (int slot = 0; slot < DMG_DRIVER_MODULES; slot++)
		round->changes[slot] = __atomic_load_n(
			&monitor_state(monitor)->modules[slot].changes, __ATOMIC_SEQ_CST);
}

void early_use_end_round(struct monitor *monitor, const struct early_uses *round)
{
	for (int slot = 0; slot < DMG_DRIVER_MODULES; slot++) {
		struct dmg_driver_module *module = &monitor_state(monitor)->modules[slot];

		__atomic_store_n(&module->changes_handled, round->changes[slot], __ATOMIC_SEQ_CST);

		uint64_t uses = __atomic_load_n(&module->early_uses, __ATOMIC_SEQ_CST);

		/* Uses after a further load belong to the next round. */
		if (__atomic_load_n(&module->changes, __ATOMIC_SEQ_CST) == round->changes[slot])
			__atomic_fetch_sub(&module->early_uses, uses, __ATOMIC_SEQ_CST);
	}
}

/* Without a slot nothing is known of a module, so it may have been. */
bool module_was_used_early(struct monitor *monitor, const char *module)
{
	int slot = slot_of(monitor, module);

	return slot < 0 ? module_load_id(module) :
			  __atomic_load_n(&monitor_state(monitor)->modules[slot].early_uses,
					  __ATOMIC_SEQ_CST);
}

static bool belongs_to(struct monitor *monitor, const struct profile *profile, uint64_t module)
{
	for (size_t i = 0; profile_module(profile, i); i++)
		if (rule_name(monitor, profile_module(profile, i)) == module)
			return true;
	return false;
}

static int compare_files(const void *one, const void *other)
{
	return (*(const uint64_t *)one > *(const uint64_t *)other) -
	       (*(const uint64_t *)one < *(const uint64_t *)other);
}

/* The result is sorted. An iterator needs the kernel's own BTF, whose lack is lost coverage. */
static int list_open_files(struct early_files *files, struct monitor *monitor,
			   const struct profile *profile)
{
	int program = instance_get(monitor_instance(monitor), PART_PROGRAM, "list_device_files");
	auto_free struct dmg_device_file *devices = NULL;
	size_t bytes = 0;

	*files = (struct early_files){};
	if (program < 0)
		return 0;

	auto_close int link = bpf_link_create(program, 0, BPF_TRACE_ITER, NULL);
	int err = link < 0 ? link : iterate(link, false, (void **)&devices, &bytes);

	files->all = calloc(bytes / sizeof(*devices) + 1, sizeof(*files->all));
	if (err || !files->all)
		return err ?: -ENOMEM;
	for (size_t i = 0; i < bytes / sizeof(*devices); i++)
		if (belongs_to(monitor, profile, devices[i].module))
			files->all[files->count++] = devices[i].file;
	qsort(files->all, files->count, sizeof(*files->all), compare_files);
	return 0;
}

void early_files_find(struct early_files *files, struct monitor *monitor,
		      const struct profile *profile)
{
	early_files_free(files);
	files->are_unknown = list_open_files(files, monitor, profile) != 0;
}

void early_files_drop_closed(struct early_files *files, struct monitor *monitor,
			     const struct profile *profile)
{
	struct early_files now;
	size_t kept = 0;

	if (files->are_unknown) {
		early_files_find(files, monitor, profile);
		return;
	}
	if (!list_open_files(&now, monitor, profile)) {
		for (size_t i = 0; now.count && i < files->count; i++)
			if (bsearch(&files->all[i], now.all, now.count, sizeof(*now.all),
				    compare_files))
				files->all[kept++] = files->all[i];
		files->count = kept;
	}
	early_files_free(&now);
}

void early_files_free(struct early_files *files)
{
	free(files->all);
	*files = (struct early_files){};
}
