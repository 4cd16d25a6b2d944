// SPDX-License-Identifier: GPL-2.0
/*
 * large_mapping WHAT MIB COMMAND: map that much raw, run the shell command meanwhile, unmap, and
 * print the nanoseconds that the map and the unmap took. WHAT is the file of a BAR, "ram" for pages
 * of the buggy driver, or "freed-ram" for pages that it frees before the unmap.
 */
#define _GNU_SOURCE
#include "../driver/abi.h"
#include "must.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

static long long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static struct buggy_area prepare_ram(int driver, size_t size)
{
	struct buggy_alloc buffer = { .memory = BUGGY_SINGLE_PAGES,
				      .mobility = BUGGY_MOVABLE,
				      .pages = size / getpagesize() };

	must(ioctl(driver, BUGGY_ALLOC, &buffer), "allocate");

	struct buggy_area area = { .span = { .buffer = buffer.buffer, .pages = buffer.pages },
				   .api = BUGGY_REMAP_PFN_RANGE };

	must(ioctl(driver, BUGGY_PREPARE_MMAP, &area), "prepare");
	return area;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: large_mapping ram|freed-ram|FILE MIB COMMAND");

	int is_ram = argv[1][0] != '/';
	size_t size = strtoull(argv[2], NULL, 10) << 20;
	int device = must(open(is_ram ? "/dev/" BUGGY_DEVICE_NAME : argv[1], O_RDWR), "open");
	struct buggy_area area = is_ram ? prepare_ram(device, size) : (struct buggy_area){};
	long long map_ns = -now_ns();
	char *start = must_map(size, MAP_SHARED, device, (off_t)area.offset);

	map_ns += now_ns();
	if (!strcmp(argv[1], "freed-ram"))
		must(ioctl(device, BUGGY_FREE, &(struct buggy_free){ .buffer = area.span.buffer }),
		     "free");
	/* NOLINTNEXTLINE(cert-env33-c): running the test's command is the point */
	if (system(argv[3]))
		errx(1, "the command failed");

	long long unmap_ns = -now_ns();

	must(munmap(start, size), "munmap");
	printf("%lld %lld\n", map_ns, unmap_ns + now_ns());
	return 0;
}
