// SPDX-License-Identifier: GPL-2.0
#include "base/files.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/util.h"

#define LOCK_TRIES    50
#define LOCK_PAUSE_US 10000

int make_parents(const char *path)
{
	auto_free char *copy = strdup(path);

	if (!copy)
		return -ENOMEM;
	for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (mkdir(copy, 0755) && errno != EEXIST)
			return -errno;
	}
	return 0;
}

int flock_with_retry(int file)
{
	for (int tries = LOCK_TRIES; flock(file, LOCK_EX | LOCK_NB); usleep(LOCK_PAUSE_US))
		if (errno != EWOULDBLOCK || !--tries)
			return -errno;
	return 0;
}
