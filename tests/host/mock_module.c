// SPDX-License-Identifier: GPL-2.0
/* Stands in for a kernel module: three text sections, which all start at 0. It never runs. */
int callee(int number);
int in_text(int number);
int in_init(int number);
int in_exit(int number);

__attribute__((always_inline)) static inline int innermost(int number)
{
	return callee(number) + 1; /* the call */
}

__attribute__((always_inline)) static inline int middle(int number)
{
	for (int round = 0; round < number; round++) {
		int result = innermost(round); /* one level */

		if (result)
			return result;
	}
	return 0;
}

int in_text(int number)
{
	return middle(number) * 3; /* two levels */
}

__attribute__((section(".init.text"))) int in_init(int number)
{
	return callee(number) + 2; /* from init */
}

__attribute__((section(".exit.text"))) int in_exit(int number)
{
	return innermost(number) * 5; /* from exit */
}
