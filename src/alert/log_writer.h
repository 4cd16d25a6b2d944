/* SPDX-License-Identifier: GPL-2.0 */
/* Appends lines to the alert log durably, and rotates it. */
#ifndef DMG_ALERT_LOG_WRITER_H
#define DMG_ALERT_LOG_WRITER_H

#include <limits.h>

#include "alert/output_settings.h"
#include "base/error.h"
#include "base/json.h"

struct log_writer {
	int file;
	bool mid_line; /* the file ends in a torn line */
	bool is_plain; /* a regular file and not a symlink, so it can be rotated */
	bool rotation_failed;
	char path[PATH_MAX];
	uint64_t max_bytes;
	uint64_t keep;
};

/* The path "-" is standard output. `outputs` gives the limits for rotation. */
int log_writer_open(struct log_writer *writer, const char *path,
		    const struct output_settings *outputs, struct error *error);
void log_writer_close(struct log_writer *writer);

/* Returns once the line is on disk. */
int log_writer_append(struct log_writer *writer, const char *text);

/* Writes the line durably to PATH.draft. NULL removes that file. */
void log_writer_set_draft(const struct log_writer *writer, const char *text);

/* Reads PATH.draft. Returns a new object, or NULL if there is no draft. */
json_object *log_writer_draft(const struct log_writer *writer);

/* A new object, or NULL unless the log's last line is a whole record. */
json_object *log_writer_last_record(const struct log_writer *writer);

#endif
