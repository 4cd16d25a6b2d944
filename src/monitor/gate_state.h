/* SPDX-License-Identifier: GPL-2.0 */
/* What the gate module and the kernel's livepatches show and take in sysfs. */
#ifndef DMG_MONITOR_GATE_STATE_H
#define DMG_MONITOR_GATE_STATE_H

#include "gate.h"
#include "monitor/hook_plan.h"

#define GATE_PARAMETERS "/sys/module/" DMG_GATE_MODULE "/parameters/"

/* Whether the gate's list, "functions" or "fired", has all that stands in for the hook. */
bool gate_lists(const char *list, enum dmg_hook id, const struct hook *hook);

/* A function that the gate needs and that a livepatch has replaced, or NULL. */
const char *gate_livepatched_function(const struct hook_plan *plan);

/* The function is [MODULE:]NAME. The gate lets go of it by itself when its module goes. */
int gate_add_driver_function(unsigned int rule, long refusal, const char *function);
void gate_remove_driver_function(unsigned int rule);

#endif
