/* SPDX-License-Identifier: GPL-2.0 */
/* Proves that the kernel really gives the mode that was asked for. */
#ifndef DMG_MODE_CHECK_H
#define DMG_MODE_CHECK_H

#include "monitor.h"

/* What can be told before anything is loaded. */
int mode_check_early(enum dmg_mode mode, struct obstacle *obstacle);

/* What shows only once the hooks are attached. */
int mode_check_attached(enum dmg_mode mode, const struct hooks *hooks, struct dmg_state *state,
			struct obstacle *obstacle);

#endif
