// SPDX-License-Identifier: GPL-2.0
/*
 * busy WORK DEVICE UID: do correct work as that user, as fast as possible. SIGTERM ends it, and it
 * then prints how many rounds it has done.
 */
#define _GNU_SOURCE
#include "dumb_buffer.h"
#include "vfio.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BUFFER_BYTES (256UL << 10)
#define IOVA	     0x1000000

static volatile sig_atomic_t is_told_to_end;
static const char *device_path;
static int device;

static void touch(volatile char *area)
{
	for (size_t offset = 0; offset < BUFFER_BYTES; offset += getpagesize())
		area[offset] = 1;
}

/* A DRM buffer's pages are mapped raw, and go back to the allocator with its last mapping. */
static char *map_new_buffer(void)
{
	struct drm_mode_map_dumb buffer = dumb_buffer_create(device, BUFFER_BYTES);
	char *area = must_map(BUFFER_BYTES, MAP_SHARED, device, (off_t)buffer.offset);

	must(ioctl(device, DRM_IOCTL_MODE_DESTROY_DUMB, &buffer.handle), "destroy a buffer");
	touch(area);
	return area;
}

static void fault(void)
{
	char *area = map_new_buffer();
	char *elsewhere = must_map_anonymous(BUFFER_BYTES, MAP_PRIVATE);

	must((long)mremap(area, BUFFER_BYTES, BUFFER_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED,
			  elsewhere),
	     "mremap");
	must(munmap(elsewhere, BUFFER_BYTES), "munmap");
}

/* The child has the last mapping, or the parent, whichever is slower. */
static void fork_once(void)
{
	char *area = map_new_buffer();

	if (!must(fork(), "fork")) {
		touch(area);
		_exit(0);
	}
	must(munmap(area, BUFFER_BYTES), "munmap");
	must_reap_child();
}

static void read_directly(void)
{
	char *area = must_map_anonymous(BUFFER_BYTES, MAP_PRIVATE);

	for (size_t bytes = getpagesize(); bytes <= BUFFER_BYTES; bytes *= 4)
		must(pread(device, area, bytes, 0), "read");
	must(munmap(area, BUFFER_BYTES), "munmap");
}

/* Maps the same pages twice, and leaves one of the mappings to the end of the domain. */
static void use_vfio(void)
{
	struct vfio vfio = vfio_open(device_path);

	for (int round = 0; round < 16; round++) {
		char *area = must_map_anonymous(BUFFER_BYTES, MAP_PRIVATE);

		vfio_map(vfio, IOVA, area, BUFFER_BYTES);
		vfio_map(vfio, 2 * IOVA, area, BUFFER_BYTES);
		must(munmap(area, BUFFER_BYTES), "munmap");
		vfio_unmap(vfio, IOVA, BUFFER_BYTES);
		if (round < 15)
			vfio_unmap(vfio, 2 * IOVA, BUFFER_BYTES);
	}
	close(vfio.group);
	close(vfio.container);
}

static void end_soon(int signal_number __attribute__((unused)))
{
	is_told_to_end = 1;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*round)(void);
		int open_flags;
	} works[] = {
		{ "fault", fault, O_RDWR },
		{ "fork", fork_once, O_RDWR },
		{ "dma", read_directly, O_RDONLY | O_DIRECT },
		{ "vfio", use_vfio, O_PATH },
	};

	for (size_t i = 0; argc == 4 && i < sizeof(works) / sizeof(*works); i++) {
		unsigned long rounds = 0;

		if (strcmp(argv[1], works[i].name) != 0)
			continue;
		device_path = argv[2];
		device = (int)must(open(device_path, works[i].open_flags), device_path);
		must(setuid(strtoul(argv[3], NULL, 10)), "setuid");
		signal(SIGTERM, end_soon);
		for (; !is_told_to_end; rounds++)
			works[i].round();
		printf("%lu\n", rounds);
		return 0;
	}
	errx(2, "usage: busy fault|fork|dma|vfio DEVICE UID");
}
