/* SPDX-License-Identifier: GPL-2.0 */
/* Checks that this kernel supports contain or block mode. */
#ifndef DMG_MONITOR_MODE_CHECK_H
#define DMG_MONITOR_MODE_CHECK_H

#include "monitor/hook_plan.h"

/* The checks that can be made before anything is loaded. */
int mode_check_planned(enum dmg_mode mode, const struct kernel *kernel,
		       const struct hook_plan *plan, struct error *error);

/* The checks that need the results of attaching and of the self-test. */
int mode_check_attached(enum dmg_mode mode, const struct hook_plan *plan, struct error *error);

#endif
