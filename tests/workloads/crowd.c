// SPDX-License-Identifier: GPL-2.0
/*
 * crowd PROCESSES MIB COMMAND: have that many processes map that much anonymous memory between
 * them, in small pages, run the shell command, and print the nanoseconds that it took.
 * They share the pages, as after any fork, so a small guest can hold a large crowd.
 */
#define _GNU_SOURCE
#include "must.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* About as many as a small dynamically linked program has. */
#define AREAS 32

static long long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void fill_areas(size_t bytes)
{
	size_t page_size = getpagesize();
	size_t size = (bytes / AREAS + page_size - 1) / page_size * page_size;

	for (int i = 0; i < AREAS; i++) {
		char *area = must_map_anonymous(size + page_size, MAP_PRIVATE);

		must(mprotect(area + size, page_size, PROT_NONE), "mprotect");
		madvise(area, size, MADV_NOHUGEPAGE);
		for (size_t at = 0; at < size; at += page_size)
			area[at] = 1;
	}
}

int main(int argc, char **argv)
{
	long processes = argc == 4 ? strtol(argv[1], NULL, 10) : 0;
	int started[2], ending[2];
	char byte = 0;

	if (processes < 1)
		errx(2, "usage: crowd PROCESSES MIB COMMAND");
	fill_areas((strtoull(argv[2], NULL, 10) << 20) / processes);
	must(pipe(started) | pipe(ending), "pipe");
	for (long i = 1; i < processes; i++) {
		if (!must(fork(), "fork")) {
			close(ending[1]);
			_exit(write(started[1], &byte, 1) != 1 || read(ending[0], &byte, 1));
		}
		must(read(started[0], &byte, 1), "read");
	}

	long long began = now_ns();
	/* NOLINTNEXTLINE(cert-env33-c): running the test's command is the point */
	int status = system(argv[3]);

	printf("%lld\n", now_ns() - began);
	close(ending[1]);
	for (long i = 1; i < processes; i++)
		must_reap_child();
	return status != 0;
}
