/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the name that a mistyped word was meant to be. */
#ifndef DMG_BASE_NEAREST_H
#define DMG_BASE_NEAREST_H

#include "base/error.h"

/* Set only the word, then offer every valid name. */
struct nearest {
	const char *word;
	const char *name; /* NULL while none is near enough */
	size_t distance;
};

void nearest_offer(struct nearest *nearest, const char *name);

/* Appends "did you mean" to the error if a name was near. Returns -EINVAL, like error_set(). */
int nearest_suggest(const struct nearest *nearest, struct error *error);

#endif
