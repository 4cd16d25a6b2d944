/* SPDX-License-Identifier: GPL-2.0 */
/* The daemon's life: start, the event loop, and the end. */
#ifndef DMG_DAEMON_H
#define DMG_DAEMON_H

#include "drivers.h"

/* Returns when SIGTERM or SIGINT arrives, or at once if the monitor cannot start. */
int daemon_run(const struct monitor_options *options, const struct profile_options *profiles,
	       const struct policy *policy, const char *alerts_path);

#endif
