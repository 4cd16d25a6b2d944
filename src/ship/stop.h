/* SPDX-License-Identifier: GPL-2.0 */
/* The stop request, which every thread sees. */
#ifndef DMG_SHIP_STOP_H
#define DMG_SHIP_STOP_H

#include <stdbool.h>
#include <stdint.h>

/* The first SIGTERM, SIGINT or SIGUSR2 requests a stop, and the second kills. */
int stop_on_signals(void);
bool stop_is_requested(void);

/* Becomes readable once a stop is requested. */
int stop_descriptor(void);

/* Sleeps, unless a stop is requested. Returns whether one was. */
bool stop_or_sleep(int milliseconds);

int64_t monotonic_ms(void);

#endif
