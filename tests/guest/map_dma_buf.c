// SPDX-License-Identifier: GPL-2.0
/* Leaves behind a process that maps a dma-buf of exporter/, and never touches it. */
#include "../workloads/must.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define PAGES 16

int main(void)
{
	int device = must(open("/dev/dmguard_exporter", O_RDWR), "open");
	int buffer = must(ioctl(device, 0), "export");

	must((long)mmap(NULL, PAGES * (size_t)getpagesize(), PROT_READ, MAP_SHARED, buffer, 0),
	     "mmap");
	must(daemon(true, false), "daemon");
	return pause();
}
