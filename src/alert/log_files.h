/* SPDX-License-Identifier: GPL-2.0 */
/* The files of a log that rotates by renaming: PATH, PATH.1, PATH.2 and so on. */
#ifndef DMG_ALERT_LOG_FILES_H
#define DMG_ALERT_LOG_FILES_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A file is known by its first bytes, which hold a time and an id. Inodes get reused. */
#define LOG_HEAD_BYTES 512

struct log_file {
	uint64_t number; /* 0 for the live file */
	uint64_t inode;
	uint64_t size;
};

/* Oldest first, and without those that are empty. */
struct log_files {
	struct log_file *at;
	int count;
};

/* A folder that is absent holds no files. */
int log_files_list(const char *path, struct log_files *files);
void log_files_free(struct log_files *files);
#define auto_log_files __attribute__((cleanup(log_files_free)))

/* Whether no file has been renamed, added or removed since the list was made. */
bool log_files_are_current(const char *path, const struct log_files *files);

void log_file_name(const char *path, const struct log_file *file, char name[PATH_MAX]);

/* A descriptor, or a negative errno: -ESTALE if the name has passed to another file. */
int log_file_open(const char *path, const struct log_file *file);

/* The hash of the first bytes, at most LOG_HEAD_BYTES of them. */
uint64_t log_head_hash(const char *head, uint64_t length);
int log_file_hash(const char *path, const struct log_file *file, uint64_t length, uint64_t *hash);

#endif
