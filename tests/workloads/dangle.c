// SPDX-License-Identifier: GPL-2.0
/*
 * dangle API MEMORY PAGES [TWIST]...: leave behind a process that maps a buffer of the buggy driver
 * which has been freed, and print where. Nothing reads or writes through the mapping once the
 * buffer is free. The process stays until it is killed. With the APIs dma and dma-sg, it is the
 * driver's device that has the mapping.
 *
 *   kept          the buffer is not freed
 *   unmovable     its pages go back to the list that the kernel itself allocates from, on CPU 0
 *   inaccessible  the mapping is PROT_NONE
 *   private       it is private, and its first page has been copied
 *   forked        a child has a copy of it
 *   shared        another process lives in the same address space
 *   headless      the main thread exits, and leaves another
 *   locked        the address space stays locked for writing
 *   renamed       the process has a terminal's control code in its name
 *   scattered     the buffer is mapped 300 times
 *   kernel-stack  the process then starts threads, whose stacks the kernel allocates
 *   page-table    it then touches memory far apart, for which the kernel allocates tables
 *   awaiting      the free comes with SIGUSR1; standard error is closed once all is done
 *   delayed       the free comes a second after this program has ended
 *   batched       with pinned memory: the last reference is that of the last CPU's LRU batch
 */
#define _GNU_SOURCE
#include "../driver/abi.h"
#include "must.h"
#include "one_cpu.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define LISTED_FRAMES 64
#define SCATTERINGS   300
#define TABLE_SPAN    (1UL << 39)
#define ALIGNMENT     (32UL << 20)

static const char *const apis[] = {
	[BUGGY_REMAP_PFN_RANGE] = "remap", [BUGGY_INSERT_PFN] = "pfn",
	[BUGGY_INSERT_MIXED] = "mixed",	   [BUGGY_INSERT_PFN_PMD] = "huge",
	[BUGGY_APPLY_TO_RANGE] = "apply",  [BUGGY_INSERT_PAGE] = "page",
	[BUGGY_DMA_MAP_PAGE] = "dma",	   [BUGGY_DMA_MAP_SG] = "dma-sg",
};

static const char *const memories[] = {
	[BUGGY_SINGLE_PAGES] = "pages",
	[BUGGY_COMPOUND] = "compound",
	[BUGGY_NON_COMPOUND] = "non-compound",
	[BUGGY_VMALLOC] = "vmalloc",
	[BUGGY_PINNED] = "pinned",
	[BUGGY_REFERENCED] = "referenced",
	[BUGGY_BORROWED] = "borrowed",
	[BUGGY_BAR] = "bar",
};

static char **twists;
static int driver;

#define choose(word, names) choose_among(word, names, sizeof(names) / sizeof((names)[0]))

static unsigned int choose_among(const char *word, const char *const names[], size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (names[i] && !strcmp(names[i], word))
			return i;
	errx(2, "what is %s?", word);
}

static bool is(const char *twist)
{
	for (char **given = twists; *given; given++)
		if (!strcmp(*given, twist))
			return true;
	return false;
}

static char *touched_memory(size_t size)
{
	char *memory = must_map_anonymous(size, MAP_PRIVATE);

	if (is("batched"))
		move_to_cpu(get_nprocs() - 1);
	memset(memory, 1, size);
	if (is("batched"))
		move_to_cpu(0);
	return memory;
}

static char *map_buffer(const struct buggy_alloc *buffer, unsigned int api)
{
	size_t size = (size_t)buffer->pages * getpagesize();
	struct buggy_area area = { .span = { buffer->buffer, 0, buffer->pages, false },
				   .api = api };
	char *start = must_map_anonymous(size + ALIGNMENT, MAP_PRIVATE | MAP_NORESERVE);

	start += -(uintptr_t)start % ALIGNMENT;
	must(ioctl(driver, BUGGY_PREPARE_MMAP, &area), "prepare");
	must((long)mmap(start, size, PROT_READ | PROT_WRITE,
			MAP_FIXED | (is("private") ? MAP_PRIVATE : MAP_SHARED), driver,
			(off_t)area.offset),
	     "mmap");
	for (size_t at = 0; at < size && buffer->memory != BUGGY_BAR; at += getpagesize())
		(void)*(volatile char *)(start + at);
	if (is("private"))
		*start = 1;
	if (is("inaccessible"))
		must(mprotect(start, size, PROT_NONE), "mprotect");
	return start;
}

static uintptr_t map_for_device(const struct buggy_alloc *buffer, unsigned int api)
{
	struct buggy_device_map request = { .span = { buffer->buffer, 0, buffer->pages, false },
					    .api = api };

	must(ioctl(driver, BUGGY_DEVICE_MAP, &request), "map for DMA");
	return request.iova;
}

static struct buggy_page_state state_of(const struct buggy_alloc *buffer, unsigned int page)
{
	struct buggy_page_state state = { .buffer = buffer->buffer, .page = page };

	must(ioctl(driver, BUGGY_PAGE_STATE, &state), "page state");
	return state;
}

static void free_buffer(const struct buggy_alloc *buffer, unsigned int api)
{
	must(ioctl(driver, BUGGY_FREE, &(struct buggy_free){ .buffer = buffer->buffer }), "free");
	/* An ordinary mapping has a reference of its own. */
	if (api == BUGGY_INSERT_PAGE)
		must(ioctl(driver, BUGGY_PUT, &buffer->buffer), "put");
	if (is("batched") && !state_of(buffer, buffer->pages - 1).refcount)
		errx(1, "no batch has put off the free");
}

static _Noreturn int stay(void *unused __attribute__((unused)))
{
	for (;;)
		pause();
}

static void *stay_as_thread(void *unused)
{
	stay(unused);
}

static int stay_as_child(void *unused)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	close(STDOUT_FILENO);
	stay(unused);
}

/* Returns the other process that has the mapping, or 0. */
static pid_t add_company(void)
{
	static char stack[1 << 16] __attribute__((aligned(16)));
	pthread_t thread;

	if (is("headless") && pthread_create(&thread, NULL, stay_as_thread, NULL))
		errx(1, "cannot start a thread");
	if (!is("forked") && !is("shared"))
		return 0;
	return must(clone(stay_as_child, stack + sizeof(stack),
			  SIGCHLD | (is("shared") ? CLONE_VM : 0), NULL),
		    "clone");
}

static void make_kernel_allocate(unsigned int times)
{
	pthread_t thread;

	for (unsigned int i = 1; i <= times; i++) {
		if (is("kernel-stack") && pthread_create(&thread, NULL, stay_as_thread, NULL))
			errx(1, "cannot start a thread");
		if (is("page-table"))
			*(char *)must((long)mmap((void *)(i * TABLE_SPAN), 1, PROT_WRITE,
						 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
				      "mmap") = 1;
	}
}

static void tell(const struct buggy_alloc *buffer, uintptr_t start, pid_t other)
{
	printf("{\"pid\":%d,\"other\":%d,\"address\":\"%#lx\",\"pfns\":[", getpid(), other, start);
	for (unsigned int page = 0; page < buffer->pages && page < LISTED_FRAMES; page++)
		printf("%s\"0x%llx\"", page ? "," : "", state_of(buffer, page).pfn);
	puts("]}");
	fclose(stdout);
}

static _Noreturn void hold(struct buggy_alloc buffer, unsigned int api)
{
	size_t size = (size_t)buffer.pages * getpagesize();
	bool is_lent = buffer.memory >= BUGGY_PINNED && buffer.memory <= BUGGY_BORROWED;
	bool is_later = is("delayed") || is("awaiting");
	sigset_t go_on;

	sigemptyset(&go_on);
	sigaddset(&go_on, SIGUSR1);
	sigprocmask(SIG_BLOCK, &go_on, NULL);
	if (is("unmovable"))
		move_to_cpu(0);
	driver = must(open("/dev/" BUGGY_DEVICE_NAME, O_RDWR), "open");
	buffer.user_address = is_lent ? (uintptr_t)touched_memory(size) : 0;
	must(ioctl(driver, BUGGY_ALLOC, &buffer), "allocate");

	uintptr_t start = api >= BUGGY_DMA_MAP_PAGE ? map_for_device(&buffer, api) :
						      (uintptr_t)map_buffer(&buffer, api);
	pid_t other = add_company();

	for (int i = 1; i < SCATTERINGS && is("scattered"); i++)
		map_buffer(&buffer, api);
	if (is("renamed"))
		prctl(PR_SET_NAME, "\033[2Jgone");
	if (is("batched"))
		must(munmap((void *)buffer.user_address, size), "munmap");
	if (is_later)
		tell(&buffer, start, other);
	if (is("delayed"))
		sleep(1);
	if (is("awaiting"))
		must(sigwaitinfo(&go_on, NULL), "wait");
	if (!is("kept"))
		free_buffer(&buffer, api);
	make_kernel_allocate(buffer.pages);
	if (!is_later)
		tell(&buffer, start, other);
	close(STDERR_FILENO);
	if (is("headless"))
		pthread_exit(NULL);
	if (is("locked"))
		ioctl(driver, BUGGY_SLEEP_LOCKED);
	stay(NULL);
}

int main(int argc, char **argv)
{
	char told[4096];
	int ends[2];

	if (argc < 4)
		errx(2, "usage: dangle API MEMORY PAGES [TWIST]...");
	twists = argv + 4;

	unsigned int api = choose(argv[1], apis);
	struct buggy_alloc buffer = { .memory = choose(argv[2], memories),
				      .mobility =
					      is("unmovable") ? BUGGY_UNMOVABLE : BUGGY_RECLAIMABLE,
				      .pages = strtoul(argv[3], NULL, 10) };

	must(pipe(ends), "pipe");
	if (!must(fork(), "fork")) {
		must(dup2(ends[1], STDOUT_FILENO), "dup2");
		close(ends[1]);
		hold(buffer, api);
	}
	close(ends[1]);

	ssize_t length = must(read(ends[0], told, sizeof(told)), "read");

	return !length || write(STDOUT_FILENO, told, length) != length;
}
