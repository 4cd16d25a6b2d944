// SPDX-License-Identifier: GPL-2.0
#include "ship/dead_letter.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/util.h"

/* For the file, and again for the one before it. */
#define FILE_MAX_BYTES (8 << 20)

static void rotate_if_full(const char *path, size_t coming)
{
	char older[PATH_MAX + 2];
	struct stat status;

	if (stat(path, &status) || status.st_size + coming <= FILE_MAX_BYTES)
		return;
	snprintf(older, sizeof(older), "%s.1", path);
	if (!access(older, F_OK))
		log_line("%s is full: the records in %s are dropped", path, older);
	rename(path, older);
}

int dead_letter_write(const char *path, const char *line)
{
	rotate_if_full(path, strlen(line) + 2);

	auto_close int file =
		open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	off_t size = file < 0 ? 0 : lseek(file, 0, SEEK_END);
	char last;
	bool is_torn = size > 0 && pread(file, &last, 1, size - 1) == 1 && last != '\n';

	if (file < 0 || dprintf(file, "%s%s\n", is_torn ? "\n" : "", line) < 0 || fdatasync(file))
		return -errno;
	return 0;
}

void dead_letter_path(const char *folder, const char *sink_name, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/%s.rejected.jsonl", folder, sink_name);
}
