/* SPDX-License-Identifier: GPL-2.0 */
/* Reads JSON as people save it: with comments, trailing commas, a byte order mark or in UTF-16. */
#ifndef DMG_BASE_JSON_FILE_H
#define DMG_BASE_JSON_FILE_H

#include "base/error.h"
#include "base/json.h"

#define JSON_FILE_MAX_BYTES (1 << 20)
#define JSON_FILE_MAX_DEPTH 32

/* The caller releases the root, even after a failure. The loaders warn of a duplicate key. */
int json_file_parse(const char *text, size_t length, json_object **root, struct error *error);

/* Refuses a file that anyone but root and this user can write or replace. */
int json_file_load_trusted(const char *path, json_object **root, struct error *error);

/* Reads an untrusted file too, and says why it is untrusted. Otherwise that text is empty. */
int json_file_load(const char *path, json_object **root, struct error *untrusted,
		   struct error *error);

#endif
