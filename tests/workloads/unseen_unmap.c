// SPDX-License-Identifier: GPL-2.0
/*
 * unseen_unmap CARD PAGES SWITCH: map a DRM buffer, unmap it between writing 0 and 1 to the file
 * SWITCH, and then free it. That is a correct order, of which a switched-off hook misses one step.
 */
#define _GNU_SOURCE
#include "dumb_buffer.h"
#include "one_cpu.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: unseen_unmap CARD PAGES SWITCH");
	/* New pages that wait in another CPU's LRU batch would outlive the close. */
	move_to_cpu(0);

	size_t size = strtoul(argv[2], NULL, 10) * getpagesize();
	int card = must(open(argv[1], O_RDWR), argv[1]);
	int hooks = must(open(argv[3], O_WRONLY), argv[3]);
	struct drm_mode_map_dumb buffer = dumb_buffer_create(card, size);
	struct drm_gem_close handle = { .handle = buffer.handle };
	char *pixels = must_map(size, MAP_SHARED, card, (off_t)buffer.offset);

	memset(pixels, 1, size);
	must(write(hooks, "0", 1), "switch off");
	must(munmap(pixels, size), "munmap");
	must(write(hooks, "1", 1), "switch on");
	must(ioctl(card, DRM_IOCTL_GEM_CLOSE, &handle), "close the buffer");
	return 0;
}
