/* SPDX-License-Identifier: GPL-2.0 */
/* Why something cannot be had, with the remedy. */
#ifndef DMG_BASE_ERROR_H
#define DMG_BASE_ERROR_H

#include <errno.h>
#include <stdio.h>

struct obstacle {
	char text[512];
};

/* Fills in the obstacle, and is worth an error. */
#define blocked_by(obstacle, ...) \
	(snprintf((obstacle)->text, sizeof((obstacle)->text), __VA_ARGS__), -ENOTSUP)

/* The same for a fault in what a user wrote. The arguments may hold the obstacle's own text. */
int refuse(struct obstacle *fault, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
