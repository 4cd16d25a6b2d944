// SPDX-License-Identifier: GPL-2.0
/* Lets a test run the word's arithmetic through BPF_PROG_TEST_RUN. */
#include "state/word.h"

char LICENSE[] SEC("license") = "GPL";

u64 result;

/* (operation, first, second), in the order of test_word.py's OPERATIONS. */
SEC("raw_tp")
int calculate(u64 *ctx)
{
	u64 first = ctx[1];
	u64 second = ctx[2];

	switch (ctx[0]) {
	case 0:
		result = iommu_token(first, second);
		break;
	case 1:
		result = iommu_place_of(first);
		break;
	case 2:
		result = plus_token(first, second);
		break;
	default:
		result = minus_token(first, second, 0);
	}
	return 0;
}
