// SPDX-License-Identifier: GPL-2.0
/* Ordinary tests of the driver. All of them pass, with its bugs or without. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../acme.h"

static int device;

static int ask(unsigned long command, __u64 address)
{
	return ioctl(device, command, &(struct acme_request){ .address = address });
}

static void must(unsigned long command, __u64 address)
{
	if (ask(command, address))
		err(1, "request %lx", command);
}

static void destroy_a_bound_buffer(void)
{
	must(ACME_BIND, 0x10000);
	must(ACME_DESTROY, 0);
}

static void purge_a_mapped_buffer(void)
{
	size_t size = (size_t)ACME_BUFFER_PAGES * getpagesize();
	volatile char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, device, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	for (size_t at = 0; at < size; at += getpagesize())
		memory[at] = 1;
	must(ACME_PURGE, 0);
	munmap((void *)memory, size);
}

static void bind_a_purged_buffer(void)
{
	must(ACME_PURGE, 0);
	if (ask(ACME_BIND, 0x20000) && errno != ENODATA)
		err(1, "bind");
}

static void run(const char *name, void (*test)(void))
{
	device = open("/dev/acme", O_RDWR);
	if (device < 0)
		err(1, "/dev/acme");
	must(ACME_CREATE, 0);
	test();
	close(device);
	printf("ok: %s\n", name);
}

/* With --rounds it stops itself after the tests, and repeats them when it is continued. */
int main(int argc, char **argv)
{
	do {
		run("destroy a bound buffer", destroy_a_bound_buffer);
		run("purge a mapped buffer", purge_a_mapped_buffer);
		run("bind a purged buffer", bind_a_purged_buffer);
	} while (argc > 1 && !strcmp(argv[1], "--rounds") && !raise(SIGSTOP));
	return 0;
}
