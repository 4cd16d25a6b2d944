/* SPDX-License-Identifier: GPL-2.0 */
/* Keeps a resilient daemon running, and reports a failure when it cannot. */
#ifndef DMG_FUZZ_SUPERVISOR_H
#define DMG_FUZZ_SUPERVISOR_H

#include "daemon/daemon.h"

/*
 * Runs the daemon as a child until it is detached or its first start fails. Returns an exit status.
 */
int supervisor_run(const struct daemon_options *options, const struct policy *policy);

#endif
