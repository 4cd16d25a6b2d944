/* SPDX-License-Identifier: GPL-2.0 */
/* Finds out, before anything is loaded, why the monitor could not run here. */
#ifndef DMG_PREFLIGHT_H
#define DMG_PREFLIGHT_H

#include <stdbool.h>

/* Each failure is explained in one sentence with its remedy. */
int preflight(void);

bool switched_off_at_boot(void);

#endif
