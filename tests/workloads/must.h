/* SPDX-License-Identifier: GPL-2.0 */
/* System calls whose failure ends the program. */
#ifndef GUEST_MUST_H
#define GUEST_MUST_H

#include <err.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/wait.h>

static inline long must(long result, const char *what)
{
	if (result == -1)
		err(1, "%s", what);
	return result;
}

static inline char *must_map(size_t size, int flags, int fd, off_t offset)
{
	char *area = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, offset);

	if (area == MAP_FAILED)
		err(1, "mmap");
	return area;
}

static inline char *must_map_anonymous(size_t size, int flags)
{
	return must_map(size, MAP_ANONYMOUS | flags, -1, 0);
}

static inline void must_reap_child(void)
{
	int status;

	must(wait(&status), "wait");
	if (status)
		errx(1, "a child ended with status %#x", status);
}

#endif
