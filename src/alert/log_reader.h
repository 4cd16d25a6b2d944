/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the alert log record by record, through its rotated files and as it grows. */
#ifndef DMG_ALERT_LOG_READER_H
#define DMG_ALERT_LOG_READER_H

#include "base/error.h"
#include "base/json.h"

#define LOG_MAX_LINE_BYTES 65536

/* The position after a line. It stays valid across rotations and reboots. All zero is the start. */
struct log_position {
	uint64_t inode;
	uint64_t offset;
	uint64_t head;	   /* hash of the first bytes of the file */
	uint64_t older;	   /* the same for the file before it, or 0 */
	uint64_t sequence; /* of the last record, which shows whether any is missing */
};

enum log_reading {
	/*
	 * Reads what is there, even from a pipe. The log must exist, but its last line may lack a
	 * newline.
	 */
	LOG_ONCE,
	/* Waits for the log to appear, and for the newline of its last line. */
	LOG_FOLLOW,
	LOG_FOLLOW_FROM_END,
};

enum log_item {
	LOG_END, /* nothing more for now */
	LOG_RECORD,
	LOG_BAD_LINE, /* torn, too long or not a JSON object, and skipped */
	LOG_GAP,      /* files were gone or truncated before they were read, or may not be read */
};

struct log_entry {
	/* For LOG_RECORD. The reader owns both until its next call. The line has no terminator. */
	json_object *record;
	const char *line;
	size_t length;
	/* For LOG_BAD_LINE, LOG_GAP and errors: a message that names the file. */
	struct error notice;
};

struct log_reader;

/* Starts with the oldest file. After a failure the reader is NULL. */
int log_reader_open(struct log_reader **reader, const char *path, enum log_reading reading,
		    struct error *error);
void log_reader_close(struct log_reader **reader);
#define auto_log_reader __attribute__((cleanup(log_reader_close)))

/* Returns an enum log_item, or a negative errno, after which it may be called again. */
int log_reader_next(struct log_reader *reader, struct log_entry *entry);

struct log_position log_reader_position(const struct log_reader *reader);
void log_reader_seek(struct log_reader *reader, const struct log_position *position);

/*
 * After LOG_END, sleeps until the log may have changed, a signal arrives, `other` is readable or
 * the timeout expires. Pass -1 for no descriptor or no timeout. It may return early.
 */
void log_reader_wait(struct log_reader *reader, int other, int timeout_ms);

/* A new object, or NULL unless these bytes are one JSON object in UTF-8 within the limit. */
json_object *log_parse_line(const char *line, size_t length);

#endif
