// SPDX-License-Identifier: GPL-2.0
#include "ship/cursor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>

#include "base/log.h"
#include "base/util.h"

#define CURSOR_VERSION	 1
#define CURSOR_MAX_BYTES 4096

/* "check" is a hash of the text before it. */
static size_t format_cursor(const struct log_position *position, char text[CURSOR_MAX_BYTES])
{
	size_t length =
		snprintf(text, CURSOR_MAX_BYTES,
			 "{\"version\":%d,\"inode\":%" PRIu64 ",\"offset\":%" PRIu64
			 ",\"head\":%" PRIu64 ",\"older\":%" PRIu64 ",\"sequence\":%" PRIu64,
			 CURSOR_VERSION, position->inode, position->offset, position->head,
			 position->older, position->sequence);
	uint64_t check = hash_text(FNV_SEED, text);

	return length + snprintf(text + length, CURSOR_MAX_BYTES - length,
				 ",\"check\":%" PRIu64 "}\n", check);
}

static void path_with_suffix(const struct cursor *cursor, const char *suffix,
			     char name[PATH_MAX + 16])
{
	snprintf(name, PATH_MAX + 16, "%s.%s", cursor->path, suffix);
}

static int load(struct cursor *cursor, struct error *error)
{
	auto_close int file = open(cursor->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	char text[CURSOR_MAX_BYTES] = "", expected[CURSOR_MAX_BYTES], damaged[PATH_MAX + 16];

	if (file < 0 && errno == ENOENT)
		return 0;
	if (file < 0 || read(file, text, sizeof(text) - 1) < 0)
		return error_set(error, "cannot read %s: %s", cursor->path, strerror(errno));

	auto_json json_object *stored = json_tokener_parse(text);
	const struct log_position position = {
		.inode = json_object_get_uint64(json_at(stored, "inode")),
		.offset = json_object_get_uint64(json_at(stored, "offset")),
		.head = json_object_get_uint64(json_at(stored, "head")),
		.older = json_object_get_uint64(json_at(stored, "older")),
		.sequence = json_object_get_uint64(json_at(stored, "sequence")),
	};

	if (json_number_at(stored, "version") > CURSOR_VERSION)
		return error_set(
			error,
			"%s has version %s, from a newer dmguard-ship: run that one, or delete the file to send the whole log again",
			cursor->path, json_text_at(stored, "version"));
	format_cursor(&position, expected);
	if (!strcmp(text, expected)) {
		cursor->saved = position;
		return 0;
	}
	path_with_suffix(cursor, "damaged", damaged);
	rename(cursor->path, damaged);
	log_line("%s is damaged, so the whole log is sent again", cursor->path);
	return 0;
}

int cursor_open(struct cursor *cursor, const char *folder, const char *sink_name,
		struct error *error)
{
	char lock[PATH_MAX + 16];

	*cursor = (struct cursor){ .folder = -1, .lock = -1 };
	if (snprintf(cursor->path, PATH_MAX, "%s/%s.cursor", folder, sink_name) >= PATH_MAX)
		return error_set(error, "the name of the state folder is too long");
	path_with_suffix(cursor, "lock", lock);
	cursor->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (cursor->folder >= 0)
		cursor->lock = open(lock, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (cursor->lock < 0)
		return error_set(error, "cannot write in %s (%s): name a folder with --state",
				 folder, strerror(errno));
	if (flock(cursor->lock, LOCK_EX | LOCK_NB))
		return error_set(error, "cannot lock %s: %s", cursor->path,
				 errno == EWOULDBLOCK ? "another dmguard-ship is using it" :
							strerror(errno));
	return load(cursor, error);
}

void cursor_close(struct cursor *cursor)
{
	close_descriptor(&cursor->lock);
	close_descriptor(&cursor->folder);
}

static int replace(const struct cursor *cursor, const struct log_position *position)
{
	char text[CURSOR_MAX_BYTES], new[PATH_MAX + 16];
	size_t length = format_cursor(position, text);

	path_with_suffix(cursor, "new", new);
	unlink(new);

	auto_close int file = open(new, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (file < 0)
		return -errno;
	/* A short write sets no errno. */
	errno = ENOSPC;
	if (write(file, text, length) != (ssize_t)length || fsync(file) ||
	    rename(new, cursor->path) || fsync(cursor->folder))
		return -errno;
	return 0;
}

int cursor_save(struct cursor *cursor, const struct log_position *position)
{
	if (!memcmp(position, &cursor->saved, sizeof(*position)))
		return 0;

	int err = replace(cursor, position);

	if (!err)
		cursor->saved = *position;
	return err;
}
