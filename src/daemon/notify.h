/* SPDX-License-Identifier: GPL-2.0 */
/* Tells the service manager how the daemon is doing, as sd_notify(3) describes. */
#ifndef DMG_DAEMON_NOTIFY_H
#define DMG_DAEMON_NOTIFY_H

#include <stdint.h>

/* Until this is called, and without a manager, the others do nothing. */
void notify_open(void);

void notify(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Cheap enough for any loop. Returns the latest time of CLOCK_MONOTONIC to call it again, or 0. */
uint64_t notify_alive(void);

#endif
