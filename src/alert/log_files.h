/* SPDX-License-Identifier: GPL-2.0 */
/* Lists and opens the files of a log that rotates by renaming: PATH, PATH.1, PATH.2 and so on. */
#ifndef DMG_ALERT_LOG_FILES_H
#define DMG_ALERT_LOG_FILES_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Inodes get reused, so a file is identified by its first bytes, which hold a time and an id. */
#define LOG_HEAD_BYTES 512

struct log_file {
	uint64_t number; /* 0 for the live file */
	uint64_t inode;
	uint64_t size;
	uint64_t unreadable; /* the number of a file just before this one that was left out, or 0 */
};

/* Oldest first. Empty files are left out. */
struct log_files {
	struct log_file *at;
	int count;
};

/* A missing folder gives an empty list, not an error. */
int log_files_list(const char *path, struct log_files *files);
void log_files_free(struct log_files *files);
#define auto_log_files __attribute__((cleanup(log_files_free)))

/*
 * Copies the list without the files that may not be read, so that they hold up no later one. Those
 * after the last readable file stay: the reader may lack its group, and must then skip nothing.
 */
int log_files_readable(const char *path, const struct log_files *all, struct log_files *files);

/* Whether no file has been renamed, added or removed since the list was made. */
bool log_files_are_current(const char *path, const struct log_files *files);

void log_file_name(const char *path, const struct log_file *file, char name[PATH_MAX]);

/* Returns a descriptor or a negative errno: -ESTALE if the file no longer has that name. */
int log_file_open(const char *path, const struct log_file *file);

/* The hash of the first bytes, at most LOG_HEAD_BYTES of them. */
uint64_t log_head_hash(const char *head, uint64_t length);
int log_file_hash(const char *path, const struct log_file *file, uint64_t length, uint64_t *hash);

#endif
