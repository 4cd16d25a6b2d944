// SPDX-License-Identifier: GPL-2.0
/*
 * drm_buffers CARD ROUNDS: map a DRM driver's buffers in the ways that a
 * well-behaved client does, and check their contents.
 */
#define _GNU_SOURCE
#include "dumb_buffer.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SIZE (256UL << 10)

static void expect(const char *pixels, size_t size, char value)
{
	for (size_t at = 0; at < size; at += 1024)
		if (pixels[at] != value)
			errx(1, "byte %zu is %d, not %d", at, pixels[at], value);
}

static void expect_in_child(const char *pixels, char value)
{
	if (fork() == 0) {
		expect(pixels, SIZE, value);
		_exit(0);
	}
	must_reap_child();
}

static char *move(char *pixels)
{
	void *place = must_map_anonymous(SIZE, MAP_PRIVATE);

	pixels = mremap(pixels, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, place);
	if (pixels == MAP_FAILED)
		err(1, "mremap");
	return pixels;
}

static void use_buffer(int card, char value)
{
	struct drm_mode_map_dumb buffer = dumb_buffer_create(card, SIZE);
	struct drm_prime_handle export = { .handle = buffer.handle, .flags = DRM_RDWR };
	struct drm_gem_close handle = { .handle = buffer.handle };
	char *pixels, *alias;

	must(ioctl(card, DRM_IOCTL_PRIME_HANDLE_TO_FD, &export), "export");
	pixels = must_map(SIZE, MAP_SHARED, card, buffer.offset);
	alias = must_map(SIZE, MAP_SHARED, export.fd, 0);

	memset(pixels, value, SIZE);
	expect(alias, SIZE, value);
	expect_in_child(pixels, value);
	pixels = move(pixels);

	/* From here on only the mappings keep the buffer alive. */
	close(export.fd);
	must(ioctl(card, DRM_IOCTL_GEM_CLOSE, &handle), "close the buffer");
	munmap(alias, SIZE);
	munmap(pixels + SIZE / 2, SIZE / 2);
	expect(pixels, SIZE / 2, value);

	/* Leave some for exit to unmap. */
	if (value % 4)
		munmap(pixels, SIZE / 2);
}

int main(int argc, char **argv)
{
	int card, round;

	if (argc != 3)
		errx(2, "usage: drm_buffers CARD ROUNDS");
	card = must(open(argv[1], O_RDWR), argv[1]);
	for (round = 0; round < atoi(argv[2]); round++)
		use_buffer(card, round + 1);
	printf("%d\n", round);
	return 0;
}
