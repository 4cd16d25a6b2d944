// SPDX-License-Identifier: GPL-2.0
#include "driver_programs.h"

#include <bpf/bpf.h>
#include <string.h>

#include "gate.h"
#include "monitor_internal.h"
#include "text.h"
#include "util.h"

#define OWN_MAPS     "rules driver_calls rule_tallies traces"
#define OWN_PROGRAMS "driver_probe driver_question driver_control"

void driver_programs_leave_out(struct dmguard_bpf *bpf)
{
	struct bpf_program *program;
	struct bpf_map *map;

	bpf_object__for_each_map(map, bpf->obj)
		if (driver_programs_own(map))
			bpf_map__set_autocreate(map, false);
	bpf_object__for_each_program(program, bpf->obj)
		if (text_has_word(OWN_PROGRAMS, " ", bpf_program__name(program)))
			bpf_program__set_autoload(program, false);
}

bool driver_programs_own(const struct bpf_map *map)
{
	return text_has_word(OWN_MAPS, " ", bpf_map__name(map));
}

/* Constants are copied, since libbpf fills and freezes their map itself. */
static int share_tables(struct dmguard_bpf *second, const struct dmguard_bpf *first)
{
	const struct bpf_map *original = NULL;
	struct bpf_map *map;
	int error = 0;

	memcpy(second->rodata, first->rodata, sizeof(*first->rodata));
	bpf_object__for_each_map(map, second->obj) {
		original = bpf_object__next_map(first->obj, original);
		if (!error && !driver_programs_own(map) && !strstr(bpf_map__name(map), ".rodata"))
			error = bpf_map__reuse_fd(map, bpf_map__fd(original));
	}
	return error;
}

static int load(struct dmguard_bpf *bpf, struct monitor *monitor)
{
	const struct dmg_settings *settings = monitor_settings(monitor);
	struct bpf_program *program;

	bpf_object__for_each_program(program, bpf->obj)
		bpf_program__set_autoload(program, text_has_word(OWN_PROGRAMS " watch_probe", " ",
								 bpf_program__name(program)));
	bpf_program__set_autoload(bpf->progs.driver_question, settings->mode == DMG_MODE_BLOCK);
	bpf_map__set_max_entries(bpf->maps.driver_calls, room_for_open_calls(settings->cpus));

	int error = share_tables(bpf, monitor->bpf) ?: dmguard_bpf__load(bpf);

	if (error || settings->mode != DMG_MODE_BLOCK)
		return error;
	bpf->links.driver_question = bpf_program__attach_raw_tracepoint(bpf->progs.driver_question,
									DMG_GATE_DRIVER_TRACEPOINT);
	return bpf->links.driver_question ? 0 : -errno;
}

int driver_programs_load(struct monitor *monitor, struct obstacle *obstacle)
{
	if (monitor->driver_bpf)
		return 0;

	struct dmguard_bpf *bpf = monitor_open_programs(monitor);
	int error = bpf ? load(bpf, monitor) : -ENOMEM;

	if (!error) {
		monitor->driver_bpf = bpf;
		return 0;
	}
	dmguard_bpf__destroy(bpf);
	return refuse(
		obstacle,
		"the kernel refuses the programs that run profiles (%s): it needs CONFIG_KPROBE_EVENTS, and --verbose shows the details",
		strerror(-error));
}

struct bpf_object *driver_programs(const struct monitor *monitor)
{
	return monitor->driver_bpf ? monitor->driver_bpf->obj : NULL;
}

int driver_programs_command(const struct monitor *monitor, enum dmg_rule_command command,
			    uint64_t argument)
{
	return program_run(monitor->driver_bpf->progs.driver_control, command, argument, 0);
}

int driver_programs_watch_modules(struct monitor *monitor)
{
	static const char *const tracepoints[] = { "module_load", "module_free" };

	for (size_t i = 0; i < ARRAY_SIZE(tracepoints); i++) {
		monitor->module_links[i] = bpf_program__attach_raw_tracepoint(
			monitor->bpf->progs.modules_changed, tracepoints[i]);
		/* A kernel without modules has no such tracepoint. */
		if (!monitor->module_links[i] && errno != ENOENT)
			return -errno;
	}
	return 0;
}
