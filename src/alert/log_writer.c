// SPDX-License-Identifier: GPL-2.0
#include "alert/log_writer.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "alert/log_files.h"
#include "alert/log_reader.h"
#include "base/files.h"
#include "base/log.h"
#include "base/util.h"

#define WIDEST_MODE  0640
#define DRAFT_SUFFIX ".draft"

static int open_folder(const char *path)
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);
	return open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Reads the end of the log. Returns the number of bytes read. */
static size_t read_tail(const struct log_writer *writer, char *tail, size_t size)
{
	struct stat status;

	if (fstat(writer->file, &status) || !S_ISREG(status.st_mode) || !strcmp(writer->path, "-"))
		return 0;

	auto_close int reader = open(writer->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	size = MIN(size, (size_t)status.st_size);
	return pread(reader, tail, size, status.st_size - (off_t)size) == (ssize_t)size ? size : 0;
}

/*
 * Sets the file's mode, and syncs its folder. A setgid folder means that its group is meant to read
 * the log.
 */
static void prepare_file(int file, const struct stat *status, const char *path)
{
	auto_close int folder = open_folder(path);
	struct stat folder_status;
	bool is_shared =
		folder >= 0 && !fstat(folder, &folder_status) && folder_status.st_mode & S_ISGID;

	if (!status->st_size && is_shared)
		fchmod(file, WIDEST_MODE);
	else if (status->st_mode & ALLPERMS & ~WIDEST_MODE)
		fchmod(file, is_shared ? WIDEST_MODE : 0600);
	if (folder >= 0)
		fsync(folder);
}

/* On failure the old file stays open. */
static int open_file(struct log_writer *writer)
{
	int err = make_parents(writer->path);

	if (err)
		return err;

	int file = open(writer->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0600);
	struct stat status;
	char last;

	if (file < 0)
		return -errno;
	close_descriptor(&writer->file);
	writer->file = file;
	writer->is_plain = !lstat(writer->path, &status) && S_ISREG(status.st_mode);
	writer->mid_line = read_tail(writer, &last, 1) && last != '\n';
	if (writer->is_plain)
		prepare_file(file, &status, writer->path);
	return 0;
}

int log_writer_open(struct log_writer *writer, const char *path,
		    const struct output_settings *outputs, struct error *error)
{
	bool to_output = !strcmp(path, "-");
	auto_free char *here = to_output || *path == '/' ? NULL : realpath(".", NULL);
	int result;

	*writer = (struct log_writer){ .file = to_output ? dup(STDOUT_FILENO) : -1,
				       .max_bytes = outputs->log_max_bytes,
				       .keep = outputs->log_keep };
	if (snprintf(writer->path, sizeof(writer->path), "%s%s%s", here ?: "", here ? "/" : "",
		     path) >= (int)sizeof(writer->path))
		result = -ENAMETOOLONG;
	else if (to_output)
		result = writer->file < 0 ? -EBADF : 0;
	else
		result = open_file(writer);
	if (result)
		error_set(error,
			  "cannot open the alert log %s (%s): name a writable file with --alerts",
			  path, strerror(-result));
	return result;
}

void log_writer_close(struct log_writer *writer)
{
	close_descriptor(&writer->file);
	writer->file = -1;
}

/* Renames the oldest first, so that a crash leaves a gap in the numbers but loses nothing. */
static int shift_files(const struct log_writer *writer)
{
	auto_log_files struct log_files files = {};
	int err = log_files_list(writer->path, &files);

	for (int i = 0; !err && i < files.count; i++) {
		const struct log_file older = { .number = files.at[i].number + 1 };
		char from[PATH_MAX], to[PATH_MAX];

		log_file_name(writer->path, &files.at[i], from);
		log_file_name(writer->path, &older, to);
		if (older.number > writer->keep ? unlink(from) : rename(from, to))
			err = -errno;
	}
	return err;
}

/* Reopens or rotates the log if needed. If rotation fails it grows, rather than lose alerts. */
static void choose_file(struct log_writer *writer, size_t bytes)
{
	struct stat named, held;

	if (!writer->is_plain || fstat(writer->file, &held))
		return;
	if (stat(writer->path, &named) || named.st_ino != held.st_ino ||
	    named.st_dev != held.st_dev) {
		open_file(writer);
		return;
	}
	writer->mid_line &= held.st_size != 0;
	if (!held.st_size || held.st_size + bytes <= writer->max_bytes)
		return;

	int err = shift_files(writer) ?: open_file(writer);

	if (err && !writer->rotation_failed)
		log_line("cannot rotate the alert log (%s): it grows past its limit",
			 strerror(-err));
	writer->rotation_failed = err != 0;
}

int log_writer_append(struct log_writer *writer, const char *text)
{
	choose_file(writer, strlen(text) + 2);

	auto_free char *line = NULL;
	int length = asprintf(&line, "%s%s\n", writer->mid_line ? "\n" : "", text);

	if (length < 0) {
		line = NULL;
		return -ENOMEM;
	}
	for (const char *rest = line; rest < line + length;) {
		ssize_t written = write(writer->file, rest, line + length - rest);

		if (written <= 0)
			return written ? -errno : -EIO;
		rest += written;
		writer->mid_line = rest[-1] != '\n';
	}
	/* A pipe or a terminal has nothing to flush. */
	return fdatasync(writer->file) && errno != EINVAL && errno != EROFS ? -errno : 0;
}

json_object *log_writer_last_record(const struct log_writer *writer)
{
	auto_free char *tail = malloc(LOG_MAX_LINE_BYTES);
	size_t size = tail ? read_tail(writer, tail, LOG_MAX_LINE_BYTES) : 0;

	if (!size)
		return NULL;
	size -= tail[size - 1] == '\n';

	const char *before = memrchr(tail, '\n', size);
	const char *line = before ? before + 1 : tail;

	return log_parse_line(line, tail + size - line);
}

struct draft_name {
	char text[PATH_MAX + sizeof(DRAFT_SUFFIX)];
};

static struct draft_name name_draft(const struct log_writer *writer)
{
	struct draft_name name;

	snprintf(name.text, sizeof(name.text), "%s" DRAFT_SUFFIX, writer->path);
	return name;
}

void log_writer_set_draft(const struct log_writer *writer, const char *text)
{
	if (!writer->is_plain)
		return;
	unlink(name_draft(writer).text);
	if (!text)
		return;

	auto_close int file =
		open(name_draft(writer).text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	auto_close int folder = open_folder(writer->path);

	if (file >= 0 && write(file, text, strlen(text)) > 0 && !fdatasync(file) && folder >= 0)
		fsync(folder);
}

json_object *log_writer_draft(const struct log_writer *writer)
{
	auto_close int file = writer->is_plain ?
				      open(name_draft(writer).text,
					   O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) :
				      -1;
	auto_free char *line = malloc(LOG_MAX_LINE_BYTES);
	struct stat status;

	/* Anybody can put a file beside a log in /tmp. */
	if (!line || file < 0 || fstat(file, &status) || status.st_uid != geteuid())
		return NULL;

	ssize_t length = read(file, line, LOG_MAX_LINE_BYTES);

	return length > 0 ? log_parse_line(line, length) : NULL;
}
