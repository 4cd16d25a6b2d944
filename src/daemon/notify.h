/* SPDX-License-Identifier: GPL-2.0 */
/* Tells the service manager how the daemon is doing, as sd_notify(3) describes. */
#ifndef DMG_DAEMON_NOTIFY_H
#define DMG_DAEMON_NOTIFY_H

#include <stdint.h>

/* The other functions do nothing before this call, or without a service manager. */
void notify_open(void);

void notify(const char *format, ...) __attribute__((format(printf, 1, 2)));

/*
 * Pings the watchdog if that is due, and is cheap enough for any loop. Returns the CLOCK_MONOTONIC
 * time by which to call it again, or 0.
 */
uint64_t notify_alive(void);

#endif
