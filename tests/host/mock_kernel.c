// SPDX-License-Identifier: GPL-2.0
/* Stands in for a vmlinux. Prints the offset in outer() to which its one call returns. */
#include <stdio.h>

static void outer(void);

__attribute__((noinline)) static void print_return_offset(void)
{
	printf("%td\n", (char *)__builtin_return_address(0) - (char *)outer);
}

__attribute__((always_inline)) static inline void inner(void)
{
	print_return_offset(); /* the call */
}

__attribute__((noinline)) static void outer(void)
{
	inner(); /* the inlining */
	fflush(stdout);
}

int main(void)
{
	outer();
	return 0;
}
