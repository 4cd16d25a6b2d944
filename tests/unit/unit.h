/* SPDX-License-Identifier: GPL-2.0 */
/* cmocka, with the headers that it expects before it. */
#ifndef DMG_UNIT_H
#define DMG_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/util.h"

/* Seeded, so that a property test fails the same way every time. */
static inline uint32_t next_random(uint64_t *seed)
{
	*seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
	return *seed >> 33;
}

#endif
