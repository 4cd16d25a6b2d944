/* SPDX-License-Identifier: GPL-2.0 */
/* Checks that nobody but root and this user can change or replace a file. */
#ifndef DMG_BASE_FILE_TRUST_H
#define DMG_BASE_FILE_TRUST_H

#include "base/error.h"

/* Checks the open file, and every directory and symlink on the path that it was opened by. */
int file_check_trust(int file, const char *path, struct error *error);

#endif
