// SPDX-License-Identifier: GPL-2.0
/* many_users CARD FIRST COUNT: touch a page of a DRM buffer once under each of so many user ids. */
#define _GNU_SOURCE
#include "dumb_buffer.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: many_users CARD FIRST COUNT");

	size_t size = getpagesize();
	int card = must(open(argv[1], O_RDWR), argv[1]);
	off_t offset = (off_t)dumb_buffer_create(card, size).offset;
	uid_t user = strtoul(argv[2], NULL, 10);

	for (long left = strtol(argv[3], NULL, 10); left > 0; left--) {
		char *page = must_map(size, MAP_SHARED, card, offset);

		must(setresuid(user++, 0, 0), "change the user");
		*(volatile char *)page = 1;
		must(munmap(page, size), "munmap");
	}
	return 0;
}
