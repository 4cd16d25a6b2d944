// SPDX-License-Identifier: GPL-2.0
/*
 * loop PAGES gpu|cpu: print the median nanoseconds that it takes to allocate a buffer, map it for
 * the GPU and free it. With "cpu", the CPU also writes to each page.
 */
#include "client.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define ROUNDS		11
#define CALLS_PER_ROUND 16

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

static long time_round(int gpu, size_t pages, bool touches)
{
	long began = now();

	for (int i = 0; i < CALLS_PER_ROUND; i++) {
		uint64_t offset = allocate(gpu, pages, pages, ALL_MAY_ACCESS | SAME_ADDRESS);
		char *buffer = map_pages(gpu, offset, pages);

		touch_pages(buffer, touches ? pages : 0);
		unmap_pages(buffer, pages);
	}
	return (now() - began) / CALLS_PER_ROUND;
}

static int compare(const void *left, const void *right)
{
	long one = *(const long *)left;
	long other = *(const long *)right;

	return (one > other) - (one < other);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: loop PAGES gpu|cpu");

	int gpu = open_context(NEWEST_INTERFACE);
	long times[ROUNDS];

	for (int i = 0; i < ROUNDS; i++)
		times[i] = time_round(gpu, strtoul(argv[1], NULL, 10), !strcmp(argv[2], "cpu"));
	qsort(times, ROUNDS, sizeof(*times), compare);
	printf("%ld\n", times[ROUNDS / 2]);
	return 0;
}
