/* SPDX-License-Identifier: GPL-2.0 */
/* Locks files, and makes directories. */
#ifndef DMG_BASE_FILES_H
#define DMG_BASE_FILES_H

/* Takes an exclusive lock. Retries, so that a process that was just killed has time to exit. */
int flock_with_retry(int file);

/* Makes the missing directories above a file. */
int make_parents(const char *path);

#endif
