/* SPDX-License-Identifier: GPL-2.0 */
/* An empty working folder for one test. */
#ifndef UNIT_FOLDER_H
#define UNIT_FOLDER_H

#include <ftw.h>
#include <limits.h>

#include "base/util.h"

static char folder[PATH_MAX];

static inline int enter_folder(void **state)
{
	snprintf(folder, sizeof(folder), "%s/dmguard-unit.XXXXXX", getenv("TMPDIR") ?: "/tmp");
	return !mkdtemp(folder) || chdir(folder);
}

static inline int remove_one(const char *path, const struct stat *status, int type,
			     struct FTW *walk)
{
	return remove(path);
}

static inline int remove_folder(void)
{
	return chdir("/") || nftw(folder, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

#endif
