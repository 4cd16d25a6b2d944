/* SPDX-License-Identifier: GPL-2.0 */
/* The steps that a client of kbase takes. Any failure ends the program. */
#ifndef MALI_CLIENT_H
#define MALI_CLIENT_H

#include "../workloads/must.h"
#include "abi.h"

#include <fcntl.h>
#include <unistd.h>

#define MUST_CALL(gpu, request, argument) must(ioctl(gpu, request, argument), #request)

/* The driver lowers it to its own. From 1.35 on, a queue's pages belong to its group. */
#define NEWEST_INTERFACE UINT16_MAX

static inline int open_context(uint16_t interface)
{
	int gpu = (int)must(open("/dev/mali0", O_RDWR), "/dev/mali0");
	struct version version = { 1, interface };
	uint32_t flags = 0;

	MUST_CALL(gpu, AGREE_ON_VERSION, &version);
	MUST_CALL(gpu, SET_FLAGS, &flags);
	return gpu;
}

static inline char *map_pages(int gpu, uint64_t offset, size_t pages)
{
	return must_map(pages * MALI_PAGE, MAP_SHARED, gpu, (off_t)offset);
}

static inline void unmap_pages(void *area, size_t pages)
{
	must(munmap(area, pages * MALI_PAGE), "munmap");
}

static inline void touch_pages(volatile char *area, size_t pages)
{
	for (size_t i = 0; i < pages; i++)
		area[i * MALI_PAGE] = 1;
}

static inline uint64_t allocate(int gpu, size_t pages, size_t committed, uint64_t flags)
{
	union allocation allocation = { .pages = pages, .committed = committed, .flags = flags };

	MUST_CALL(gpu, ALLOCATE, &allocation);
	return allocation.answer.address;
}

/* Mapped for the GPU and the CPU at one address, until munmap frees it. */
static inline char *new_buffer(int gpu, size_t pages)
{
	char *buffer =
		map_pages(gpu, allocate(gpu, pages, pages, ALL_MAY_ACCESS | SAME_ADDRESS), pages);

	touch_pages(buffer, pages);
	return buffer;
}

/* A queue is known by the address of its ring, which is one page. */
static inline uint64_t new_queue(int gpu)
{
	struct ring ring = { .address = (uintptr_t)new_buffer(gpu, 1), .bytes = MALI_PAGE };

	MUST_CALL(gpu, ADD_QUEUE, &ring);
	return ring.address;
}

static inline uint64_t new_group(int gpu)
{
	union group group = { .core_masks = { 1, 1, 1 }, .streams = 1, .most_cores = { 1, 1, 1 } };

	MUST_CALL(gpu, ADD_GROUP, &group);
	return group.handle;
}

/* Returns the queue's area with its pages faulted in, or NULL if the driver will not bind it. */
static inline char *bind_and_map(int gpu, uint64_t queue, uint64_t group)
{
	union binding binding = { .ring = queue, .group = (uint8_t)group };

	if (ioctl(gpu, BIND_QUEUE, &binding))
		return NULL;

	char *area = map_pages(gpu, binding.offset, QUEUE_AREA_PAGES);

	(void)*(volatile char *)(area + MALI_PAGE);
	return area;
}

#endif
