/* SPDX-License-Identifier: GPL-2.0 */
/* What every libFuzzer target defines and needs. */
#ifndef DMG_FUZZ_H
#define DMG_FUZZ_H

#include <assert.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

int LLVMFuzzerTestOneInput(const char *bytes, size_t length);

static inline void assert_harmless_on_a_terminal(const char *line)
{
	auto_free char *harmless = text_for_terminal(line);

	assert(harmless && !strcmp(harmless, line));
}

#endif
