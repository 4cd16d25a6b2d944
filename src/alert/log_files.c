// SPDX-License-Identifier: GPL-2.0
#include "alert/log_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/util.h"

#define MAX_DIGITS 6

static bool is_of_log(const char *name, const char *live_name, uint64_t *number)
{
	size_t length = strlen(live_name);

	*number = 0;
	if (strncmp(name, live_name, length) != 0)
		return false;
	if (!name[length])
		return true;

	const char *digits = name + length + 1;
	size_t count = strspn(digits, "0123456789");

	if (name[length] != '.' || !count || count > MAX_DIGITS || digits[count] || *digits == '0')
		return false;
	*number = strtoull(digits, NULL, 10);
	return true;
}

static int oldest_first(const void *one, const void *other)
{
	return (int)((const struct log_file *)other)->number -
	       (int)((const struct log_file *)one)->number;
}

static int add_file(const char *path, uint64_t number, struct log_files *files)
{
	struct log_file file = { .number = number };
	char name[PATH_MAX];
	struct stat status;

	log_file_name(path, &file, name);
	if (stat(name, &status))
		return errno == ENOENT ? 0 : -errno;
	if (!S_ISREG(status.st_mode) || !status.st_size)
		return 0;

	struct log_file *more = reallocarray(files->at, files->count + 1, sizeof(file));

	if (!more)
		return -ENOMEM;
	file.inode = status.st_ino;
	file.size = status.st_size;
	files->at = more;
	files->at[files->count++] = file;
	return 0;
}

int log_files_list(const char *path, struct log_files *files)
{
	const char *live_name = basename(path);
	char folder_name[PATH_MAX];
	uint64_t number;
	int err = 0;

	*files = (struct log_files){};
	snprintf(folder_name, sizeof(folder_name), "%.*s.", (int)(live_name - path), path);

	DIR *folder = opendir(folder_name);

	if (!folder)
		return errno == ENOENT ? 0 : -errno;
	for (const struct dirent *entry; !err && (entry = readdir(folder));)
		if (is_of_log(entry->d_name, live_name, &number))
			err = add_file(path, number, files);
	closedir(folder);
	if (files->count)
		qsort(files->at, files->count, sizeof(*files->at), oldest_first);
	return err;
}

void log_files_free(struct log_files *files)
{
	free(files->at);
}

static bool is_forbidden(const char *path, const struct log_file *file)
{
	auto_close int descriptor = log_file_open(path, file);

	return descriptor == -EACCES || descriptor == -EPERM;
}

int log_files_readable(const char *path, const struct log_files *all, struct log_files *files)
{
	int next = 0;

	*files = (struct log_files){ .at = calloc(all->count + 1, sizeof(*files->at)) };
	if (!files->at)
		return -ENOMEM;
	for (int i = 0; i < all->count; i++) {
		if (is_forbidden(path, &all->at[i]))
			continue;
		files->at[files->count] = all->at[i];
		files->at[files->count++].unreadable = i > next ? all->at[i - 1].number : 0;
		next = i + 1;
	}
	while (next < all->count)
		files->at[files->count++] = all->at[next++];
	return 0;
}

bool log_files_are_current(const char *path, const struct log_files *files)
{
	auto_log_files struct log_files now = {};

	if (log_files_list(path, &now) || now.count != files->count)
		return false;
	for (int i = 0; i < now.count; i++)
		if (now.at[i].number != files->at[i].number ||
		    now.at[i].inode != files->at[i].inode)
			return false;
	return true;
}

void log_file_name(const char *path, const struct log_file *file, char name[PATH_MAX])
{
	if (file->number)
		snprintf(name, PATH_MAX, "%s.%" PRIu64, path, file->number);
	else
		snprintf(name, PATH_MAX, "%s", path);
}

int log_file_open(const char *path, const struct log_file *file)
{
	char name[PATH_MAX];
	struct stat status;

	log_file_name(path, file, name);

	int descriptor = open(name, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	if (descriptor < 0)
		return errno == ENOENT ? -ESTALE : -errno;
	if (!fstat(descriptor, &status) && status.st_ino == file->inode)
		return descriptor;
	close(descriptor);
	return -ESTALE;
}

uint64_t log_head_hash(const char *head, uint64_t length)
{
	uint64_t hash = FNV_SEED;

	for (size_t i = 0; i < MIN(length, LOG_HEAD_BYTES); i++)
		hash = (hash ^ (unsigned char)head[i]) * 0x100000001b3ULL;
	return hash;
}

int log_file_hash(const char *path, const struct log_file *file, uint64_t length, uint64_t *hash)
{
	auto_close int descriptor = log_file_open(path, file);
	char head[LOG_HEAD_BYTES];

	if (descriptor < 0)
		return descriptor;

	ssize_t got = pread(descriptor, head, MIN(length, sizeof(head)), 0);

	if (got < 0)
		return -errno;
	*hash = log_head_hash(head, got);
	return 0;
}
