/* SPDX-License-Identifier: GPL-2.0 */
/* Tests that the hooks fire, since one can attach cleanly to a function that nothing calls. */
#ifndef DMG_MONITOR_SELFTEST_H
#define DMG_MONITOR_SELFTEST_H

#include "monitor/hooks.h"

/*
 * Sets the `proof` of every hook except the core's. Only with `on_request` does it borrow a page
 * from the hugetlb pool, since at boot another service may be about to reserve that page.
 */
int selftest_run(struct instance *instance, bool on_request, struct error *error);

#endif
