/* SPDX-License-Identifier: GPL-2.0 */
/* Whether this kernel can give an enforcing mode. */
#ifndef DMG_MONITOR_MODE_CHECK_H
#define DMG_MONITOR_MODE_CHECK_H

#include "monitor/hook_plan.h"

/* What can be told before anything is loaded. */
int mode_check_planned(enum dmg_mode mode, const struct kernel *kernel,
		       const struct hook_plan *plan, struct error *error);

/* What attaching and the self-test have shown. */
int mode_check_attached(enum dmg_mode mode, const struct hook_plan *plan, struct error *error);

#endif
