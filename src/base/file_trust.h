/* SPDX-License-Identifier: GPL-2.0 */
/* Whether anyone but root and this user can change what a path gives. */
#ifndef DMG_BASE_FILE_TRUST_H
#define DMG_BASE_FILE_TRUST_H

#include "base/error.h"

/* Judges the file that was opened by that path, and every folder and link on the way to it. */
int file_check_trust(int file, const char *path, struct error *exposure);

#endif
