/* SPDX-License-Identifier: GPL-2.0 */
/* The BPF programs of driver profiles: a second load, on the monitor's own tables. */
#ifndef DMG_DRIVERS_DRIVER_PROGRAMS_H
#define DMG_DRIVERS_DRIVER_PROGRAMS_H

#include "monitor/monitor.h"

/* Does nothing the second time. The kernel needs only its BTF. */
int driver_programs_load(struct monitor *monitor, const struct kernel *kernel, struct error *error);

/* Returns the program's result, or a negative errno. */
int driver_programs_command(const struct instance *instance, enum dmg_rule_command command,
			    uint64_t argument);

/* From now on DMG_BELL_MODULES rings when a module comes or goes. */
int driver_programs_watch_modules(struct monitor *monitor);

#endif
