/* SPDX-License-Identifier: GPL-2.0 */
/* Files that the configuration names: by absolute path, or as a systemd credential. */
#ifndef DMG_SHIP_SECRET_H
#define DMG_SHIP_SECRET_H

#include <limits.h>

#include "base/error.h"

#define SECRET_MAX_BYTES 8192

/* An error names the key and never its value, which may be the secret itself by mistake. */
int secret_path(const char *key, const char *name, char path[PATH_MAX], struct error *error);

/* Returns the file's only line in a new string, which is safe in an HTTP header. */
int secret_read(const char *key, const char *name, char **secret, struct error *error);

#endif
