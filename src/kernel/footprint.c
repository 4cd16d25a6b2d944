// SPDX-License-Identifier: GPL-2.0
#include "kernel/footprint.h"

#include <malloc.h>
#include <sys/prctl.h>

void footprint_allow_huge_pages(bool allowed)
{
	prctl(PR_SET_THP_DISABLE, (unsigned long)!allowed, 0UL, 0UL, 0UL);
}

void footprint_shrink(void)
{
	malloc_trim(0);
}
