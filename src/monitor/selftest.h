/* SPDX-License-Identifier: GPL-2.0 */
/* Makes the hooks fire, since one can attach cleanly to a function that nothing calls any more. */
#ifndef DMG_MONITOR_SELFTEST_H
#define DMG_MONITOR_SELFTEST_H

#include "monitor/hooks.h"

/*
 * Sets the proof of every hook but the core's. On request it also borrows a page from the hugetlb
 * pool, which at boot another service may be about to reserve.
 */
int selftest_run(struct instance *instance, bool on_request);

#endif
