/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The one way to report an error. A function that fails returns a negative errno. If a person needs
 * more than strerror() to understand it, the function takes a struct error and describes it there,
 * with the remedy. Only the code that decides what happens next logs that text.
 */
#ifndef DMG_BASE_ERROR_H
#define DMG_BASE_ERROR_H

#include <errno.h>
#include <stdio.h>

struct error {
	char text[512];
};

/* Returns -EINVAL. The arguments may hold the error's own text, to add context to it. */
int error_set(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
