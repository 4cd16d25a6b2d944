// SPDX-License-Identifier: GPL-2.0
#include "base/file_trust.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/util.h"

#define MAX_SYMLINKS	 40
#define OTHERS_MAY_WRITE (S_IWGRP | S_IWOTH)

/*
 * Repeats the kernel's path lookup, one component at a time. Using names in place of descriptors
 * is no race, because nobody else can change the components that have been checked.
 */
struct walk {
	char checked[PATH_MAX]; /* has no symlinks; empty for the root */
	char remaining[PATH_MAX];
	unsigned int links;
};

static bool has_trusted_owner(const struct stat *status)
{
	return status->st_uid == 0 || status->st_uid == geteuid();
}

/*
 * The kubelet leaves a ConfigMap's folder at mode 0777, beneath one that only root can enter.
 * Being read-only is not proof enough: a service's sandbox shows every folder so.
 */
static bool is_kubernetes_volume(const char *path)
{
	auto_close int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct statvfs mount;
	struct statx status;
	struct stat data;

	return folder >= 0 && !fstatvfs(folder, &mount) && mount.f_flag & ST_RDONLY &&
	       !statx(folder, "", AT_EMPTY_PATH, 0, &status) &&
	       status.stx_attributes & STATX_ATTR_MOUNT_ROOT &&
	       !fstatat(folder, "..data", &data, AT_SYMLINK_NOFOLLOW) && S_ISLNK(data.st_mode) &&
	       data.st_uid == 0;
}

/* In a sticky folder, only the owners of the folder and of an entry can replace the entry. */
static int check_component(const char *path, struct stat *status, struct error *error)
{
	if (lstat(path, status))
		return error_set(error, "cannot tell who can write %.300s: %s", path,
				 strerror(errno));
	if (!has_trusted_owner(status))
		return error_set(error,
				 "others can replace it: %.300s belongs to user %u (chown root)",
				 path, status->st_uid);
	if (S_ISDIR(status->st_mode) && status->st_mode & OTHERS_MAY_WRITE &&
	    !(status->st_mode & S_ISVTX) && !is_kubernetes_volume(path))
		return error_set(
			error,
			"others can replace it: the folder %.300s has mode %04o (chmod go-w)", path,
			status->st_mode & ALLPERMS);
	return 0;
}

static bool prepend(struct walk *walk, const char *path)
{
	char joined[PATH_MAX];
	int length = snprintf(joined, sizeof(joined), "%s%s%s", path, *walk->remaining ? "/" : "",
			      walk->remaining);

	memcpy(walk->remaining, joined, sizeof(joined));
	return length < PATH_MAX;
}

static bool advance(struct walk *walk)
{
	const char *name = walk->remaining + strspn(walk->remaining, "/");
	size_t length = strcspn(name, "/");
	size_t used = strlen(walk->checked);
	int added = snprintf(walk->checked + used, PATH_MAX - used, "/%.*s", (int)length, name);

	memmove(walk->remaining, name + length, strlen(name + length) + 1);
	return used + added < PATH_MAX;
}

static bool follow_link(struct walk *walk)
{
	char target[PATH_MAX] = {};

	if (++walk->links > MAX_SYMLINKS ||
	    readlink(walk->checked, target, sizeof(target) - 1) <= 0)
		return false;
	*(target[0] == '/' ? walk->checked : strrchr(walk->checked, '/')) = '\0';
	return prepend(walk, target);
}

static int check_path(const char *path, struct stat *reached, struct error *error)
{
	auto_free char *start = path[0] == '/' ? strdup("") : realpath(".", NULL);
	struct walk walk = {};
	bool ok = start && prepend(&walk, path) && prepend(&walk, start);

	if (check_component("/", reached, error))
		return -EINVAL;
	while (ok && *walk.remaining) {
		ok = advance(&walk);
		if (ok && check_component(walk.checked, reached, error))
			return -EINVAL;
		if (ok && S_ISLNK(reached->st_mode))
			ok = follow_link(&walk);
	}
	return ok ? 0 : error_set(error, "cannot follow its path to tell who can write it");
}

int file_check_trust(int file, const char *path, struct error *error)
{
	struct stat opened;
	struct stat reached;

	if (fstat(file, &opened))
		return error_set(error, "%s", strerror(errno));
	if (!has_trusted_owner(&opened) && S_ISFIFO(opened.st_mode))
		return error_set(error, "others can write it: a pipe must be made by root's shell");
	if (!has_trusted_owner(&opened))
		return error_set(error, "others can write it: it belongs to user %u (chown root)",
				 opened.st_uid);
	if (opened.st_mode & OTHERS_MAY_WRITE)
		return error_set(error, "others can write it: it has mode %04o (chmod go-w)",
				 opened.st_mode & ALLPERMS);
	/* A shell's pipe is in no folder. */
	if (S_ISFIFO(opened.st_mode))
		return 0;
	if (check_path(path, &reached, error))
		return -EINVAL;
	if (reached.st_dev != opened.st_dev || reached.st_ino != opened.st_ino)
		return error_set(error, "it was replaced while it was read: try again");
	return 0;
}
