// SPDX-License-Identifier: GPL-2.0
/*
 * hog CARD MAPPINGS MIB PROCESSES [GIB | restless]: map a DRM buffer of that size so many times,
 * touch every page, and fork until so many processes have it all. Prints a line when that is done,
 * and they stay until the first is killed. With 0 MiB each mapping is one page, far from the
 * others. GIB puts that much ordinary memory after each, with page tables all over it. Restless
 * children fork again and again.
 */
#define _GNU_SOURCE
#include "dumb_buffer.h"

#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGES_APART 16

/* One write makes fork copy the area's tables. Reads then take no memory but the tables'. */
static void spread_page_tables(char *start, size_t size, size_t page_size)
{
	volatile char *memory = start;

	must(madvise(start, size, MADV_NOHUGEPAGE), "madvise");
	memory[0] = 1;
	for (size_t at = 0; at < size; at += page_size * (page_size / sizeof(long)))
		(void)memory[at];
}

static void stay_until_closed(int pipe_end, bool restless)
{
	struct pollfd ending = { .fd = pipe_end };

	while (!must(poll(&ending, 1, restless ? 0 : -1), "poll")) {
		if (!must(fork(), "fork"))
			_exit(0);
		must(wait(NULL), "wait");
	}
}

int main(int argc, char **argv)
{
	if (argc != 5 && argc != 6)
		errx(2, "usage: hog CARD MAPPINGS MIB PROCESSES [GIB | restless]");

	bool restless = argc == 6 && !strcmp(argv[5], "restless");
	size_t ordinary = argc == 6 && !restless ? strtoul(argv[5], NULL, 10) << 30 : 0;
	size_t page_size = getpagesize();
	size_t mappings = strtoul(argv[2], NULL, 10);
	size_t size = strtoul(argv[3], NULL, 10) << 20 ?: page_size;
	size_t stride = size + ordinary + PAGES_APART * page_size;
	int card = must(open(argv[1], O_RDWR), argv[1]);
	off_t offset = (off_t)dumb_buffer_create(card, size).offset;
	char *room = must_map_anonymous(mappings * stride, MAP_PRIVATE | MAP_NORESERVE);
	int ending[2];

	for (size_t i = 0; i < mappings; i++) {
		volatile char *area = mmap(room + i * stride, size, PROT_READ | PROT_WRITE,
					   MAP_SHARED | MAP_FIXED, card, offset);

		if (area == MAP_FAILED)
			err(1, "mmap");
		for (size_t at = 0; at < size; at += page_size)
			area[at] = 1;
		if (ordinary && i + 1 < mappings)
			spread_page_tables(room + i * stride + size, ordinary, page_size);
	}
	must(pipe(ending), "pipe");
	for (long i = strtol(argv[4], NULL, 10); i > 1; i--) {
		if (!must(fork(), "fork")) {
			close(ending[1]);
			stay_until_closed(ending[0], restless);
			_exit(0);
		}
	}
	dprintf(STDOUT_FILENO, "%d\n", getpid());
	pause();
	return 0;
}
