// SPDX-License-Identifier: GPL-2.0
#include "system.h"

#include <fcntl.h>
#include <sched.h>

size_t page_bytes(size_t pages)
{
	return pages * (size_t)getpagesize();
}

/* A huge page covers what one page of entries does. */
unsigned int pages_per_huge_page(void)
{
	return page_bytes(1) / sizeof(uint64_t);
}

int open_device(void)
{
	int device = open(DEVICE_PATH, O_RDWR);

	if (device < 0)
		err(EXIT_BROKEN, "cannot open " DEVICE_PATH);
	return device;
}

void write_number(const char *path, long number)
{
	int file = open(path, O_WRONLY);

	if (file < 0 || dprintf(file, "%ld", number) < 0)
		err(EXIT_BROKEN, "cannot write to %s", path);
	close(file);
}

int last_cpu(void)
{
	return (int)sysconf(_SC_NPROCESSORS_ONLN) - 1;
}

void stay_on_cpu(int cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		err(EXIT_BROKEN, "cannot move to CPU %d", cpu);
}
