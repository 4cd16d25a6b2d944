// SPDX-License-Identifier: GPL-2.0
#include "drivers/driver_programs.h"

#include <bpf/bpf.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "gate.h"
#include "monitor/monitor_internal.h"

#define OWN_MAPS     "rules driver_calls rule_counters traces"
#define OWN_PROGRAMS "driver_probe driver_request driver_control list_device_files"
#define KVM_PROGRAMS "spte_probe vm_end_probe list_vms"

void driver_programs_leave_out(struct dmguard_bpf *bpf)
{
	struct bpf_program *program;
	struct bpf_map *map;

	bpf_object__for_each_map(map, bpf->obj)
		if (driver_programs_own(bpf_map__name(map)))
			bpf_map__set_autocreate(map, false);
	bpf_object__for_each_program(program, bpf->obj)
		if (text_has_word(OWN_PROGRAMS " " KVM_PROGRAMS, " ", bpf_program__name(program)))
			bpf_program__set_autoload(program, false);
}

bool driver_programs_own(const char *map)
{
	return text_has_word(OWN_MAPS, " ", map);
}

/* .rodata is copied and not shared, since libbpf fills and freezes that map itself. */
static int share_maps(struct dmguard_bpf *bpf, const struct instance *instance)
{
	struct bpf_map *map;
	char name[32];
	int err = 0;

	bpf->rodata->settings = instance->metadata->settings;
	bpf_object__for_each_map(map, bpf->obj)
		if (!err && bpf_map__autocreate(map) &&
		    !strstr(loader_map_name(map, name), "rodata") &&
		    instance_get(instance, PART_MAP, name) >= 0)
			err = loader_share(map, instance);
	return err;
}

static int load(struct monitor *monitor, const struct kernel *kernel)
{
	const struct dmg_settings *settings = monitor_settings(monitor);
	auto_loader struct loader loader = {};
	struct bpf_program *program;

	if (loader_open(&loader, kernel))
		return -ENOMEM;

	struct dmguard_bpf *bpf = loader.bpf;

	bpf_object__for_each_program(program, bpf->obj)
		bpf_program__set_autoload(program, text_has_word(OWN_PROGRAMS " watch_probe", " ",
								 bpf_program__name(program)));
	bpf_program__set_autoload(bpf->progs.driver_request, settings->mode == DMG_MODE_BLOCK);
	bpf_program__set_autoload(bpf->progs.list_device_files, settings->kernel_has_btf);
	bpf_map__set_max_entries(bpf->maps.driver_calls, room_for_open_calls(settings->cpus));
	return share_maps(bpf, monitor->instance) ?: loader_load(&loader, monitor->instance);
}

int driver_programs_load_for_kvm(struct monitor *monitor, const struct kernel *kernel)
{
	bool can_watch = instance_get(monitor->instance, PART_PROGRAM, "watch_probe") >= 0;
	auto_loader struct loader loader = {};
	struct bpf_program *program;

	if (instance_get(monitor->instance, PART_PROGRAM, "list_vms") >= 0)
		return 0;
	if (loader_open(&loader, kernel))
		return -ENOMEM;
	driver_programs_leave_out(loader.bpf);
	bpf_object__for_each_program(program, loader.bpf->obj)
		bpf_program__set_autoload(
			program, text_has_word(KVM_PROGRAMS, " ", bpf_program__name(program)));
	bpf_program__set_autoload(loader.bpf->progs.watch_probe, !can_watch);
	return share_maps(loader.bpf, monitor->instance) ?: loader_load(&loader, monitor->instance);
}

static bool is_loaded(const struct monitor *monitor)
{
	const char *const names[] = { "driver_probe", "driver_control", "watch_probe",
				      "driver_request" };
	size_t needed = ARRAY_SIZE(names) - (monitor_settings(monitor)->mode != DMG_MODE_BLOCK);

	while (needed && instance_get(monitor->instance, PART_PROGRAM, names[needed - 1]) >= 0)
		needed--;
	return !needed;
}

int driver_programs_load(struct monitor *monitor, const struct kernel *kernel, struct error *error)
{
	int err = is_loaded(monitor) ? 0 : load(monitor, kernel);

	if (!err && monitor_settings(monitor)->mode == DMG_MODE_BLOCK)
		err = tracepoint_attach(monitor->instance, "driver_request",
					DMG_GATE_DRIVER_TRACEPOINT);
	if (!err)
		return 0;
	return error_set(
		error,
		"the kernel refuses the programs that run profiles (%s): it needs CONFIG_KPROBE_EVENTS, and --verbose shows the details",
		strerror(-err));
}

int driver_programs_command(const struct instance *instance, enum dmg_rule_command command,
			    uint64_t argument)
{
	return program_run(instance, "driver_control", command, argument, 0);
}

int driver_programs_watch_modules(struct monitor *monitor)
{
	static const char *const hooks[][2] = {
		{ "module_used", "module_get" },
		{ "modules_changed", "module_load" },
		{ "modules_changed", "module_free" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++) {
		int err = tracepoint_attach(monitor->instance, hooks[i][0], hooks[i][1]);

		/* A kernel without modules has no such tracepoint. */
		if (err && err != -ENOENT)
			return err;
	}
	return 0;
}
