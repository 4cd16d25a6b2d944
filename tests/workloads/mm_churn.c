// SPDX-License-Identifier: GPL-2.0
/*
 * mm_churn WORKLOAD: have the kernel move, split and evict mapped pages, and
 * check that their contents survive.
 */
#define _GNU_SOURCE
#include "must.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mman.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A multiple of the huge page size, with 4 KiB and with 16 KiB pages. */
#define AREA_SIZE	(32UL << 20)
#define TIME_NAMESPACES 40
#define COMPACTED_AREAS 6
#define COLLAPSE_TRIES	20

static size_t page_size;

static void write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);

	if (fd < 0 || write(fd, text, strlen(text)) < 0)
		err(1, "%s", path);
	close(fd);
}

static void advise(char *start, size_t size, int advice)
{
	if (madvise(start, size, advice))
		err(1, "madvise %d", advice);
}

static char *map_aligned(int advice)
{
	char *area = must_map_anonymous(2 * AREA_SIZE, MAP_PRIVATE);

	area += -(size_t)area % AREA_SIZE;
	advise(area, AREA_SIZE, advice);
	return area;
}

static void fill(char *area, size_t size)
{
	for (size_t at = 0; at < size; at += page_size)
		*(size_t *)(area + at) = ~at;
}

static void verify(const char *area, size_t size, size_t step)
{
	for (size_t at = 0; at < size; at += step)
		if (*(const size_t *)(area + at) != ~at)
			errx(1, "offset %zu has changed", at);
}

static void copy_on_write(char *area)
{
	if (fork() == 0) {
		fill(area, AREA_SIZE / 8);
		_exit(0);
	}
	must_reap_child();
}

/* Reads come from the disk only under a memory limit, which empties the swap cache. */
static void swap(void)
{
	const size_t size = AREA_SIZE / 8;
	char *areas[] = { map_aligned(MADV_NOHUGEPAGE), map_aligned(MADV_HUGEPAGE),
			  must_map_anonymous(size, MAP_SHARED) };

	for (size_t i = 0; i < sizeof(areas) / sizeof(areas[0]); i++) {
		fill(areas[i], size);
		advise(areas[i], size, MADV_PAGEOUT);
	}
	for (size_t i = 0; i < sizeof(areas) / sizeof(areas[0]); i++)
		verify(areas[i], size, page_size);
}

/* Compaction fills holes, but not those on per-CPU lists, so there must be more than fit there. */
static void compaction(void)
{
	char *areas[COMPACTED_AREAS];

	for (int i = 0; i < COMPACTED_AREAS; i++) {
		areas[i] = map_aligned(MADV_NOHUGEPAGE);
		fill(areas[i], AREA_SIZE);
	}
	for (int i = 0; i < COMPACTED_AREAS; i++)
		for (size_t at = page_size; at < AREA_SIZE; at += 2 * page_size)
			advise(areas[i] + at, page_size, MADV_DONTNEED);
	write_file("/proc/sys/vm/compact_memory", "1");
	for (int i = 0; i < COMPACTED_AREAS; i++)
		verify(areas[i], AREA_SIZE, 2 * page_size);
}

/* EAGAIN says that a page is locked, held or off its list for now, as during compaction. */
static void collapse(char *area)
{
	for (int tries = 1; madvise(area, AREA_SIZE, MADV_COLLAPSE); tries++) {
		if (errno != EAGAIN || tries == COLLAPSE_TRIES)
			err(1, "MADV_COLLAPSE, try %d", tries);
		usleep(100 * 1000);
	}
}

static void transparent_huge_pages(void)
{
	char *area = map_aligned(MADV_HUGEPAGE);

	fill(area, AREA_SIZE);
	copy_on_write(area);
	/* Advice on a part of a huge page splits it. */
	for (size_t at = 0; at < AREA_SIZE; at += AREA_SIZE / 16)
		advise(area + at, page_size, MADV_COLD);
	/* The fork left the pages read-only, and those are not collapsed. */
	fill(area, AREA_SIZE);
	collapse(area);
	verify(area, AREA_SIZE, page_size);
}

static void hugetlb(void)
{
	char *area;

	/* Surplus pages go back to the page allocator as soon as they are unmapped. */
	write_file("/proc/sys/vm/nr_overcommit_hugepages", "64");
	area = must_map_anonymous(AREA_SIZE, MAP_PRIVATE | MAP_HUGETLB);
	fill(area, AREA_SIZE);
	copy_on_write(area);
	verify(area, AREA_SIZE, page_size);
}

/* The vDSO reads the offset from the namespace's own raw-mapped page. */
static void expect_clock_ahead(void)
{
	struct timespec now;

	if (clock_gettime(CLOCK_MONOTONIC, &now) || now.tv_sec < 1000000)
		errx(1, "the clock has no offset");
}

static void enter_time_namespace(void)
{
	int namespace;

	if (unshare(CLONE_NEWTIME))
		err(1, "unshare");
	write_file("/proc/self/timens_offsets", "monotonic 1000000 0");
	namespace = open("/proc/self/ns/time_for_children", O_RDONLY);
	if (setns(namespace, CLONE_NEWTIME))
		err(1, "setns");
	close(namespace);
	expect_clock_ahead();
}

/* Namespaces end in both ways: their last process leaves for another, or exits. */
static void time_namespaces(void)
{
	for (int round = 0; round < TIME_NAMESPACES; round++) {
		enter_time_namespace();
		if (fork() == 0) {
			expect_clock_ahead();
			enter_time_namespace();
			_exit(0);
		}
		must_reap_child();
	}
}

static const struct {
	const char *name;
	void (*run)(void);
} workloads[] = {
	{ "swap", swap },
	{ "compaction", compaction },
	{ "thp", transparent_huge_pages },
	{ "hugetlb", hugetlb },
	{ "time-namespaces", time_namespaces },
};

int main(int argc, char **argv)
{
	page_size = getpagesize();
	for (size_t i = 0; argc == 2 && i < sizeof(workloads) / sizeof(workloads[0]); i++) {
		if (strcmp(argv[1], workloads[i].name) == 0) {
			workloads[i].run();
			return 0;
		}
	}
	errx(2, "usage: mm_churn swap|compaction|thp|hugetlb|time-namespaces");
}
