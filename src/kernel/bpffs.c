// SPDX-License-Identifier: GPL-2.0
#include "kernel/bpffs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/files.h"
#include "base/util.h"

static bool is_mounted(void)
{
	struct statfs status;

	return !statfs(BPFFS, &status) && (uint32_t)status.f_type == BPF_FS_MAGIC;
}

int bpffs_lock(bool create, struct error *error)
{
	struct stat status;

	if (create && !is_mounted() &&
	    mount("bpf", BPFFS, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0700"))
		return error_set(error, "no BPF file system can be mounted on " BPFFS " (%s)",
				 strerror(errno));
	if (create && mkdir(PIN_FOLDER, 0700) && errno != EEXIST)
		return error_set(error, "cannot make " PIN_FOLDER " (%s)", strerror(errno));

	auto_close int folder = open(PIN_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (folder < 0 || fstat(folder, &status))
		return error_set(error, "cannot open " PIN_FOLDER " (%s)", strerror(errno));
	/* By default anybody can make folders in bpffs, so a user may have made this one first. */
	if (status.st_uid != geteuid() || status.st_mode & 077)
		return error_set(error, PIN_FOLDER " is not root's alone: remove it");
	return flock_with_retry(folder) ?: fcntl(folder, F_DUPFD_CLOEXEC, 0);
}
