// SPDX-License-Identifier: GPL-2.0
/*
 * ordinary USE: use kbase as a correct client does.
 *
 * everything  each kind of memory and queue, in several contexts at once, all freed in the end
 * compaction  keep buffers while the kernel moves their pages
 * leave       exit with live allocations
 */
#define _GNU_SOURCE
#include "../workloads/dumb_buffer.h"
#include "client.h"

#include <string.h>

#define PROCESSES	      3
#define ROUNDS		      3
#define PAGES		      16
#define HUGE_PAGES	      512
#define SCATTERED_BUFFERS     128
#define BALLAST_PAGES	      512UL
#define OLDER_INTERFACE	      31
#define JIT_WAIT_ROUNDS	      1000
#define JIT_WAIT_MICROSECONDS 10000

static void write_setting(const char *path, const char *value)
{
	int file = (int)must(open(path, O_WRONLY), path);

	must(write(file, value, strlen(value)), path);
	close(file);
}

/* The last size takes a huge page and a part of another, where the driver uses them. */
static void use_buffers(int gpu)
{
	static const size_t sizes[] = { 1, PAGES, HUGE_PAGES, HUGE_PAGES + PAGES };

	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++)
		unmap_pages(new_buffer(gpu, sizes[i]), sizes[i]);
}

/* Code has a GPU address of its own, and outlives its CPU mappings. */
static void use_code(int gpu)
{
	uint64_t code =
		allocate(gpu, PAGES, PAGES, CPU_READS | CPU_WRITES | GPU_READS | GPU_EXECUTES);
	char *area = map_pages(gpu, code, PAGES);

	touch_pages(area, PAGES);
	unmap_pages(area, PAGES);
	MUST_CALL(gpu, FREE, &code);
}

static void commit(int gpu, const char *buffer, size_t pages)
{
	struct commitment commitment = { (uintptr_t)buffer, pages };

	MUST_CALL(gpu, COMMIT, &commitment);
}

static void grow_and_shrink(int gpu)
{
	static const size_t steps[] = { PAGES, 2, HUGE_PAGES + PAGES, 0, 1 };
	size_t pages = 2UL * HUGE_PAGES;
	char *buffer =
		map_pages(gpu, allocate(gpu, pages, 0, ALL_MAY_ACCESS | SAME_ADDRESS), pages);

	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
		commit(gpu, buffer, steps[i]);
		touch_pages(buffer, steps[i]);
	}
	unmap_pages(buffer, pages);
}

/* Twice the same buffer, with the sink page in between. */
static void *new_alias(int gpu, const char *buffer)
{
	struct alias_part parts[] = {
		{ (uintptr_t)buffer, 0, PAGES },
		{ SINK_HANDLE, 0, PAGES },
		{ (uintptr_t)buffer, PAGES / 2, PAGES / 2 },
	};
	union alias alias = {
		.flags = CPU_READS | GPU_READS | GPU_WRITES,
		.stride = PAGES,
		.count = 3,
		.parts = (uintptr_t)parts,
	};

	MUST_CALL(gpu, ALIAS, &alias);

	void *area = mmap(NULL, MALI_PAGE * PAGES * 3, PROT_READ, MAP_SHARED, gpu,
			  (off_t)alias.answer.address);

	if (area == MAP_FAILED)
		err(1, "mmap of an alias");
	return area;
}

/* The alias keeps the pages after their buffer has gone. */
static void use_alias(int gpu)
{
	char *buffer = new_buffer(gpu, PAGES);
	char *alias = new_alias(gpu, buffer);

	(void)*(volatile char *)alias;
	unmap_pages(buffer, PAGES);
	unmap_pages(alias, 3UL * PAGES);
}

static void set_evictable(int gpu, const char *buffer, uint64_t flag)
{
	struct flag_change change = { (uintptr_t)buffer, flag, EVICTABLE };

	MUST_CALL(gpu, CHANGE_FLAGS, &change);
}

/* The shrinkers take the buffer's pages, and empty the pools. */
static void suffer_eviction(int gpu)
{
	char *buffer = new_buffer(gpu, HUGE_PAGES);

	set_evictable(gpu, buffer, EVICTABLE);
	write_setting("/proc/sys/vm/drop_caches", "2");
	set_evictable(gpu, buffer, 0);
	touch_pages(buffer, HUGE_PAGES);
	unmap_pages(buffer, HUGE_PAGES);
}

static char *import(int gpu, uint64_t kind, const void *source)
{
	union import import = {
		.flags = ALL_MAY_ACCESS | CPU_CACHES,
		.source = (uintptr_t)source,
		.kind = kind,
	};

	MUST_CALL(gpu, IMPORT, &import);
	return map_pages(gpu, import.answer.address, PAGES);
}

static char *import_user_pages(int gpu, char *memory)
{
	uint64_t range[] = { (uintptr_t)memory, PAGES * MALI_PAGE };
	char *area = import(gpu, IMPORT_USER_PAGES, range);
	struct address_list list = { 1, (uintptr_t)&area };

	MUST_CALL(gpu, MAP_IMPORTS, &list);
	return area;
}

/* The driver's pin keeps the pages after the process has unmapped them. */
static void use_user_pages(int gpu)
{
	char *memory = must_map_anonymous(PAGES * MALI_PAGE, MAP_PRIVATE | MAP_POPULATE);
	char *area = import_user_pages(gpu, memory);
	struct address_list list = { 1, (uintptr_t)&area };

	touch_pages(area, PAGES);
	unmap_pages(memory, PAGES);
	MUST_CALL(gpu, UNMAP_IMPORTS, &list);
	unmap_pages(area, PAGES);
}

static char *import_dma_buf(int gpu)
{
	int card = (int)must(open("/dev/dri/card0", O_RDWR), "/dev/dri/card0");
	struct drm_prime_handle prime = {
		.handle = dumb_buffer_create(card, PAGES * MALI_PAGE).handle,
		.flags = DRM_RDWR,
	};

	MUST_CALL(card, DRM_IOCTL_PRIME_HANDLE_TO_FD, &prime);

	char *area = import(gpu, IMPORT_DMA_BUF, &prime.fd);

	close(prime.fd);
	close(card);
	return area;
}

static void submit(int gpu, uint64_t queue, uint64_t type, const void *item)
{
	struct command command = { type, (uintptr_t)item, 1 };
	struct submission submission = { (uintptr_t)&command, 1, (uint32_t)queue };

	MUST_CALL(gpu, SUBMIT, &submission);
}

static void borrow_jit_memory(int gpu, uint64_t queue, uint64_t committed)
{
	char *buffer = new_buffer(gpu, 1);
	volatile uint64_t *answer = (uint64_t *)buffer;
	struct jit_request request = {
		.answer_at = (uintptr_t)buffer,
		.pages = 2UL * HUGE_PAGES,
		.committed = committed,
		.growth = PAGES,
		.id = 1,
	};

	*answer = 0;
	submit(gpu, queue, COMMAND_JIT_ALLOC, &request);
	for (int round = 0; !*answer; round++) {
		if (round == JIT_WAIT_ROUNDS)
			errx(1, "no JIT memory came");
		usleep(JIT_WAIT_MICROSECONDS);
	}
	submit(gpu, queue, COMMAND_JIT_FREE, &request.id);
	unmap_pages(buffer, 1);
}

/* The second request grows the first one's region, through the pool's locked functions. */
static void use_jit_memory(int gpu)
{
	uint64_t queue = 0;

	MUST_CALL(gpu, ADD_KERNEL_QUEUE, &queue);
	borrow_jit_memory(gpu, queue, PAGES);
	borrow_jit_memory(gpu, queue, HUGE_PAGES + 2 * PAGES);
	MUST_CALL(gpu, END_KERNEL_QUEUE, &queue);
}

static uint64_t new_tiler_heap(int gpu)
{
	union tiler_heap heap = { { PAGES * MALI_PAGE, 2, 4, 1 } };

	MUST_CALL(gpu, ADD_TILER_HEAP, &heap);
	return heap.address;
}

static char *must_bind(int gpu, uint64_t queue, uint64_t group)
{
	char *area = bind_and_map(gpu, queue, group);

	if (!area)
		err(1, "BIND_QUEUE");
	return area;
}

static void use_queue(int gpu)
{
	uint64_t heap = new_tiler_heap(gpu);
	uint64_t queue = new_queue(gpu);
	uint64_t group = new_group(gpu);
	char *area = must_bind(gpu, queue, group);

	MUST_CALL(gpu, KICK_QUEUE, &queue);
	MUST_CALL(gpu, END_GROUP, &group);
	unmap_pages(area, QUEUE_AREA_PAGES);
	MUST_CALL(gpu, END_QUEUE, &queue);
	unmap_pages((void *)(uintptr_t)queue, 1);
	MUST_CALL(gpu, END_TILER_HEAP, &heap);
}

static int open_with_jit(uint16_t interface)
{
	int gpu = open_context(interface);
	struct jit_zone zone = { 64UL * HUGE_PAGES, 8, 64UL * HUGE_PAGES };

	MUST_CALL(gpu, START_JIT, &zone);
	return gpu;
}

static void use_two_contexts(void)
{
	int contexts[] = { open_with_jit(NEWEST_INTERFACE), open_with_jit(OLDER_INTERFACE) };

	for (int turn = 0; turn < 2; turn++) {
		int gpu = contexts[turn];

		use_buffers(gpu);
		use_code(gpu);
		grow_and_shrink(gpu);
		use_alias(gpu);
		suffer_eviction(gpu);
		use_user_pages(gpu);
		unmap_pages(import_dma_buf(gpu), PAGES);
		use_jit_memory(gpu);
		use_queue(gpu);
	}
	close(contexts[0]);
	close(contexts[1]);
}

static void everything(void)
{
	for (int i = 0; i < PROCESSES; i++) {
		if (must(fork(), "fork"))
			continue;
		for (int round = 0; round < ROUNDS; round++)
			use_two_contexts();
		_exit(0);
	}
	for (int i = 0; i < PROCESSES; i++)
		must_reap_child();
}

/* Ballast spreads the buffers over memory, and then leaves gaps that are worth closing. */
static void compaction(void)
{
	int gpu = open_context(NEWEST_INTERFACE);
	size_t bytes = MALI_PAGE * BALLAST_PAGES * SCATTERED_BUFFERS;
	char *ballast = must_map_anonymous(bytes, MAP_PRIVATE);
	char *buffers[SCATTERED_BUFFERS];

	must(madvise(ballast, bytes, MADV_NOHUGEPAGE), "madvise");
	for (size_t i = 0; i < SCATTERED_BUFFERS; i++) {
		touch_pages(ballast + i * BALLAST_PAGES * MALI_PAGE, BALLAST_PAGES);
		buffers[i] = new_buffer(gpu, PAGES);
	}
	unmap_pages(ballast, BALLAST_PAGES * SCATTERED_BUFFERS);
	write_setting("/proc/sys/vm/compact_memory", "1");
	for (size_t i = 0; i < SCATTERED_BUFFERS; i++) {
		touch_pages(buffers[i], PAGES);
		unmap_pages(buffers[i], PAGES);
	}
	close(gpu);
}

static void leave(void)
{
	int gpu = open_with_jit(NEWEST_INTERFACE);

	new_buffer(gpu, HUGE_PAGES + PAGES);
	new_alias(gpu, new_buffer(gpu, PAGES));
	import_user_pages(gpu, must_map_anonymous(PAGES * MALI_PAGE, MAP_PRIVATE | MAP_POPULATE));
	import_dma_buf(gpu);
	new_tiler_heap(gpu);
	must_bind(gpu, new_queue(gpu), new_group(gpu));
}

int main(int argc, char **argv)
{
	const char *use = argc == 2 ? argv[1] : "";

	if (!strcmp(use, "everything"))
		everything();
	else if (!strcmp(use, "compaction"))
		compaction();
	else if (!strcmp(use, "leave"))
		leave();
	else
		errx(2, "usage: ordinary everything|compaction|leave");
	return 0;
}
