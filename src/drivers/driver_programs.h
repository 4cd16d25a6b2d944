/* SPDX-License-Identifier: GPL-2.0 */
/* Loads the BPF programs that run profiles, on demand. They share the monitor's maps. */
#ifndef DMG_DRIVERS_DRIVER_PROGRAMS_H
#define DMG_DRIVERS_DRIVER_PROGRAMS_H

#include "monitor/monitor.h"

/* Does nothing if they are loaded already. Of `kernel`, only the BTF is used. */
int driver_programs_load(struct monitor *monitor, const struct kernel *kernel, struct error *error);

/* Returns the program's result, or a negative errno. */
int driver_programs_command(const struct instance *instance, enum dmg_rule_command command,
			    uint64_t argument);

/* The same for those that watch KVM. */
int driver_programs_load_for_kvm(struct monitor *monitor, const struct kernel *kernel);

/* From now on, DMG_WAKEUP_MODULES is set whenever a module loads or unloads. */
int driver_programs_watch_modules(struct monitor *monitor);

#endif
