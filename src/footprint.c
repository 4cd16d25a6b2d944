// SPDX-License-Identifier: GPL-2.0
#include "footprint.h"

#include <malloc.h>
#include <sys/prctl.h>

void footprint_refuse_huge_pages(void)
{
	/* A refusal costs only memory. */
	prctl(PR_SET_THP_DISABLE, 1UL, 0UL, 0UL, 0UL);
}

void footprint_shrink(void)
{
	malloc_trim(0);
}
