// SPDX-License-Identifier: GPL-2.0
/* Finds the array of pages without reading the kernel's memory. */
#include "lib/prelude.h"

unsigned long long lowest_page = ~0ULL;

SEC("raw_tp/mm_page_free")
int note_page(u64 *ctx)
{
	if (ctx[0] < lowest_page)
		lowest_page = ctx[0];
	return 0;
}

char LICENSE[] SEC("license") = "GPL";
