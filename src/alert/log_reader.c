// SPDX-License-Identifier: GPL-2.0
#include "alert/log_reader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "alert/log_files.h"
#include "base/util.h"

/* A shorter head is not enough to tell a copy of a file from an unrelated file. */
#define MIN_IDENTIFYING_BYTES 32
#define MAX_RACE_TRIES	      100
#define UNWATCHED_POLL_MS     250
/* inotify reports nothing on some file systems, so even a watched log is polled. */
#define WATCHED_POLL_MS 5000

/* A file, and how far it has been read. */
struct source {
	int descriptor;
	uint64_t inode;
	uint64_t number;
	uint64_t older;
	uint64_t offset;     /* of the first byte that has not been buffered */
	uint64_t lines;	     /* read so far, if from the start */
	uint64_t unreadable; /* as in struct log_file, until that has been reported */
	bool from_start;
	bool after_gap;
	char head[LOG_HEAD_BYTES];
};

struct log_reader {
	char path[PATH_MAX - 16];
	enum log_reading reading;
	bool is_stream;
	struct source file;
	struct source successor; /* the next file; `file` is first read to its end once more */
	struct log_position position;
	json_object *record;
	int inotify, watch;
	bool overlong; /* the start of this line was dropped */
	size_t start, end;
	char buffer[2 * LOG_MAX_LINE_BYTES];
};

json_object *log_parse_line(const char *line, size_t length)
{
	json_object *record = length > LOG_MAX_LINE_BYTES ? NULL : json_parse_strict(line, length);

	if (json_object_is_type(record, json_type_object))
		return record;
	json_object_put(record);
	return NULL;
}

static void drop(struct source *source)
{
	close_descriptor(&source->descriptor);
	*source = (struct source){ .descriptor = -1 };
}

static void switch_to(struct log_reader *reader, struct source *source)
{
	drop(&reader->file);
	reader->file = *source;
	*source = (struct source){ .descriptor = -1 };
	reader->start = reader->end = 0;
	reader->overlong = false;
}

void log_reader_seek(struct log_reader *reader, const struct log_position *position)
{
	drop(&reader->successor);
	switch_to(reader, &reader->successor);
	reader->position = *position;
}

struct log_position log_reader_position(const struct log_reader *reader)
{
	return reader->position;
}

static int open_source(const char *path, const struct log_files *files, int index, uint64_t offset,
		       struct source *source)
{
	const struct log_file *file = &files->at[index];

	*source = (struct source){ .descriptor = log_file_open(path, file),
				   .inode = file->inode,
				   .number = file->number,
				   .offset = offset,
				   .unreadable = offset ? 0 : file->unreadable,
				   .from_start = !offset };
	if (source->descriptor < 0)
		return source->descriptor;
	if (pread(source->descriptor, source->head, sizeof(source->head), 0) < 0)
		return -errno;

	/* Lacking permission to read the older file is no reason to stop. */
	int err = index ? log_file_hash(path, file - 1, LOG_HEAD_BYTES, &source->older) : 0;

	return err == -ESTALE ? err : 0;
}

/* Finds the file that holds the position, or else a copy of it. Sets -1 if there is neither. */
static int find_position(const struct log_reader *reader, const struct log_files *files, int *found)
{
	const struct log_position *position = &reader->position;

	*found = -1;
	for (int i = files->count - 1; i >= 0; i--) {
		bool is_same = files->at[i].inode == position->inode;
		uint64_t hash = 0;

		if (files->at[i].size < position->offset ||
		    (!is_same && position->offset < MIN_IDENTIFYING_BYTES))
			continue;

		int err = log_file_hash(reader->path, &files->at[i], position->offset, &hash);

		if (err)
			return err;
		if (hash == position->head)
			*found = i;
		if (hash == position->head && is_same)
			break;
	}
	return 0;
}

/*
 * The file being read is gone. Continues after the one before it, whose head has the hash `older`,
 * or from the oldest file if that is gone too.
 */
static int open_after_gap(const struct log_reader *reader, const struct log_files *files,
			  uint64_t older, struct source *source)
{
	int first = 0;

	for (int i = 0; older && !first && i < files->count; i++) {
		uint64_t hash = 0;

		if (log_file_hash(reader->path, &files->at[i], LOG_HEAD_BYTES, &hash) == -ESTALE)
			return -ESTALE;
		first = hash == older ? i + 1 : 0;
	}

	int err = first < files->count ? open_source(reader->path, files, first, 0, source) : 0;

	source->after_gap = true;
	return err;
}

static int open_at_position(const struct log_reader *reader, const struct log_files *files,
			    struct source *source)
{
	int index = 0;
	int err = reader->position.offset ? find_position(reader, files, &index) : 0;

	if (err)
		return err;
	if (index < 0)
		return open_after_gap(reader, files, reader->position.older, source);
	return open_source(reader->path, files, index, reader->position.offset, source);
}

/* The open descriptor keeps the inode from being reused. */
static int open_successor(const struct log_reader *reader, const struct log_files *files,
			  struct source *source)
{
	for (int i = 0; i < files->count; i++)
		if (files->at[i].inode == reader->file.inode)
			return i + 1 < files->count ?
				       open_source(reader->path, files, i + 1, 0, source) :
				       0;
	return open_after_gap(reader, files, reader->file.older, source);
}

static int open_at_end(const struct log_reader *reader, const struct log_files *files,
		       struct source *source)
{
	uint64_t size = files->at[files->count - 1].size;

	/* Far enough back to find the end of a whole line. */
	return open_source(reader->path, files, files->count - 1,
			   size - MIN(size, sizeof(reader->buffer)), source);
}

typedef int choose_source(const struct log_reader *, const struct log_files *, struct source *);

/* Opens the successor, if there is one. Tries again if the log was rotated meanwhile. */
static int choose(struct log_reader *reader, choose_source *open_one)
{
	for (int tries = 0; tries < MAX_RACE_TRIES; tries++) {
		auto_log_files struct log_files all = {};
		auto_log_files struct log_files files = {};
		int err = log_files_list(reader->path, &all) ?:
				  log_files_readable(reader->path, &all, &files);

		if (!err && files.count)
			err = open_one(reader, &files, &reader->successor);
		if (!err && log_files_are_current(reader->path, &all))
			return 0;
		drop(&reader->successor);
		if (err && err != -ESTALE)
			return err;
	}
	return 0;
}

static bool is_live(const struct log_reader *reader)
{
	struct stat status;

	return reader->is_stream ||
	       (!stat(reader->path, &status) && status.st_ino == reader->file.inode);
}

/* Call it after a read. It compares the head too, since the file may have grown again. */
static bool was_truncated(const struct source *file)
{
	size_t length = MIN(file->offset, LOG_HEAD_BYTES);
	char head[LOG_HEAD_BYTES];
	struct stat status;

	return (!fstat(file->descriptor, &status) && (uint64_t)status.st_size < file->offset) ||
	       pread(file->descriptor, head, length, 0) != (ssize_t)length ||
	       memcmp(head, file->head, length) != 0;
}

/* Returns the number of new bytes, or -ESTALE if the file is no longer what it was. */
static ssize_t fill(struct log_reader *reader)
{
	struct source *file = &reader->file;

	if (reader->end - reader->start > LOG_MAX_LINE_BYTES) {
		reader->overlong = true;
		reader->start = reader->end;
	}
	memmove(reader->buffer, reader->buffer + reader->start, reader->end - reader->start);
	reader->end -= reader->start;
	reader->start = 0;

	char *space = reader->buffer + reader->end;
	size_t room = sizeof(reader->buffer) - reader->end;
	ssize_t got = reader->is_stream ? read(file->descriptor, space, room) :
					  pread(file->descriptor, space, room, (off_t)file->offset);

	if (got < 0)
		return -errno;
	if (!reader->is_stream && was_truncated(file))
		return -ESTALE;
	if (file->offset < LOG_HEAD_BYTES)
		memcpy(file->head + file->offset, space,
		       MIN((size_t)got, LOG_HEAD_BYTES - file->offset));
	file->offset += got;
	reader->end += got;
	return got;
}

static void consume(struct log_reader *reader, size_t bytes)
{
	struct log_position *position = &reader->position;
	struct source *file = &reader->file;

	reader->start += bytes;
	reader->overlong = false;
	file->lines++;
	position->inode = file->inode;
	position->older = file->older;
	position->offset = file->offset - (reader->end - reader->start);
	position->head = log_head_hash(file->head, position->offset);
}

static int report_bad_line(const struct log_reader *reader, struct error *notice)
{
	const struct source *file = &reader->file;
	char name[PATH_MAX];

	log_file_name(reader->path, &(struct log_file){ .number = file->number }, name);
	error_set(notice, "%s: %s %" PRIu64 " is no JSON record of at most 64 KiB, and is left out",
		  name, file->from_start ? "line" : "the line before byte",
		  file->from_start ? file->lines : reader->position.offset);
	return LOG_BAD_LINE;
}

static int report_gap(struct log_reader *reader, uint64_t unreadable, struct error *notice)
{
	reader->position.sequence = 0;
	if (unreadable)
		error_set(notice, "%s.%" PRIu64 " may not be read, and its records are left out",
			  reader->path, unreadable);
	else
		error_set(
			notice,
			"%s was rotated away, deleted or truncated: records that were not yet read may be lost",
			reader->path);
	return LOG_GAP;
}

/* Returns LOG_END for an empty line. */
static int take_line(struct log_reader *reader, size_t length, bool ended, struct log_entry *entry)
{
	const char *line = reader->buffer + reader->start;
	bool is_empty = !length && !reader->overlong;

	reader->record = reader->overlong ? NULL : log_parse_line(line, length);

	uint64_t sequence = json_number_at(reader->record, "event.sequence");
	bool follows = reader->position.sequence && sequence == reader->position.sequence + 1;
	/*
	 * A restart of the daemon lowers the sequence number. A jump upwards at the start of a file
	 * means that a file or some records are missing.
	 */
	bool skips = reader->file.from_start && !reader->file.lines && reader->position.sequence &&
		     sequence > reader->position.sequence + 1;
	uint64_t unreadable = reader->file.unreadable;
	bool is_gap = skips || ((reader->file.after_gap || unreadable) && !follows);

	reader->file.after_gap = false;
	reader->file.unreadable = 0;
	if (is_gap)
		return report_gap(reader, unreadable, &entry->notice);
	consume(reader, length + ended);
	if (!reader->record)
		return is_empty ? LOG_END : report_bad_line(reader, &entry->notice);
	reader->position.sequence = sequence;
	entry->record = reader->record;
	entry->line = line;
	entry->length = length;
	return LOG_RECORD;
}

/* Returns 1 after a step that may have brought new bytes, and 0 if there are none for now. */
static int advance(struct log_reader *reader)
{
	int err;

	if (reader->file.descriptor < 0) {
		err = choose(reader, open_at_position);
		switch_to(reader, &reader->successor);
		return err ?: reader->file.descriptor >= 0;
	}

	ssize_t got = fill(reader);

	if (got == -ESTALE) {
		log_reader_seek(reader, &reader->position);
		return 1;
	}
	if (got)
		return got < 0 ? (int)got : 1;
	if (reader->successor.descriptor >= 0 || is_live(reader))
		return 0;
	err = choose(reader, open_successor);
	return err ?: reader->successor.descriptor >= 0;
}

int log_reader_next(struct log_reader *reader, struct log_entry *entry)
{
	json_object_put(reader->record);
	reader->record = entry->record = NULL;
	for (int item = LOG_END;;) {
		size_t held = reader->end - reader->start;
		const char *line = reader->buffer + reader->start;
		const char *end = memchr(line, '\n', held);
		int step = end ? 0 : advance(reader);
		bool is_finished = reader->successor.descriptor >= 0;

		if (step < 0) {
			bool is_older = step == -EACCES && !access(reader->path, R_OK);

			error_set(&entry->notice, "cannot read %s%s: %s",
				  is_older ? "the folder or a rotated file of " : "", reader->path,
				  strerror(-step));
			return step;
		}
		if (step)
			continue;
		held = reader->end - reader->start;
		if (end)
			item = take_line(reader, end - line, true, entry);
		else if ((held || reader->overlong) && (is_finished || reader->reading == LOG_ONCE))
			item = take_line(reader, held, false, entry);
		else if (is_finished)
			switch_to(reader, &reader->successor);
		else
			return LOG_END;
		if (item != LOG_END)
			return item;
	}
}

static int skip_to_end(struct log_reader *reader)
{
	int err = choose(reader, open_at_end);

	switch_to(reader, &reader->successor);
	if (err || reader->file.descriptor < 0)
		return err;

	ssize_t got = fill(reader);
	const char *last = got > 0 ? memrchr(reader->buffer, '\n', got) : NULL;

	reader->file.from_start = false;
	reader->file.unreadable = 0;
	if (last)
		consume(reader, last + 1 - reader->buffer);
	return got < 0 && got != -ESTALE ? (int)got : 0;
}

static int start(struct log_reader *reader)
{
	auto_log_files struct log_files files = {};
	struct stat status;

	if (stat(reader->path, &status)) {
		int err = -errno;
		bool may_be_absent = reader->reading != LOG_ONCE ||
				     (!log_files_list(reader->path, &files) && files.count);

		if (err != -ENOENT || !may_be_absent)
			return err;
	} else if (S_ISDIR(status.st_mode)) {
		return -EISDIR;
	} else if (!S_ISREG(status.st_mode)) {
		if (reader->reading != LOG_ONCE)
			return -ESPIPE;
		reader->is_stream = reader->file.from_start = true;
		reader->file.descriptor = open(reader->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
		return reader->file.descriptor < 0 ? -errno : 0;
	}
	return reader->reading == LOG_FOLLOW_FROM_END ? skip_to_end(reader) : 0;
}

int log_reader_open(struct log_reader **reader, const char *path, enum log_reading reading,
		    struct error *error)
{
	struct log_reader *new = calloc(1, sizeof(*new));
	int status = -ENOMEM;

	if (new) {
		new->reading = reading;
		new->file.descriptor = new->successor.descriptor = new->inotify = new->watch = -1;
		status = snprintf(new->path, sizeof(new->path), "%s", path) <
					 (int)sizeof(new->path) ?
				 start(new) :
				 -ENAMETOOLONG;
	}
	if (status) {
		log_reader_close(&new);
		error_set(error, "cannot read %s: %s", path,
			  status == -ESPIPE ? "only a regular file can be followed" :
					      strerror(-status));
	}
	*reader = new;
	return status;
}

void log_reader_close(struct log_reader **reader)
{
	if (!*reader)
		return;
	drop(&(*reader)->file);
	drop(&(*reader)->successor);
	close_descriptor(&(*reader)->inotify);
	json_object_put((*reader)->record);
	free(*reader);
	*reader = NULL;
}

void log_reader_wait(struct log_reader *reader, int other, int timeout_ms)
{
	char folder[PATH_MAX], events[4096];
	int known = reader->watch;

	if (reader->inotify < 0)
		reader->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	snprintf(folder, sizeof(folder), "%.*s.", (int)(basename(reader->path) - reader->path),
		 reader->path);
	reader->watch = inotify_add_watch(reader->inotify, folder,
					  IN_MODIFY | IN_CREATE | IN_MOVE | IN_ATTRIB);
	/* A new watch has missed any change since the last read, so read again first. */
	if (reader->watch >= 0 && reader->watch != known)
		return;

	struct pollfd sources[] = { { reader->inotify, POLLIN, 0 }, { other, POLLIN, 0 } };
	int interval = reader->watch < 0 ? UNWATCHED_POLL_MS : WATCHED_POLL_MS;

	poll(sources, ARRAY_SIZE(sources), timeout_ms < 0 ? interval : MIN(interval, timeout_ms));
	while (read(reader->inotify, events, sizeof(events)) > 0)
		;
}
