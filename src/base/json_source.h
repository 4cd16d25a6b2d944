/* SPDX-License-Identifier: GPL-2.0 */
/* Checks on the raw text of a JSON file, for what json-c misreads or drops. */
#ifndef DMG_BASE_JSON_SOURCE_H
#define DMG_BASE_JSON_SOURCE_H

#include "base/error.h"

unsigned int json_source_line(const char *text, size_t offset);

/* Turns comments into spaces. json-c would read on past one that ends in two stars. */
int json_source_blank_comments(char *text, struct error *error);

/*
 * For valid JSON without comments. Fails on a key with a NUL, at which json-c would cut it off.
 * Describes the first duplicate key in duplicate, which is otherwise empty.
 */
int json_source_check_keys(const char *text, struct error *duplicate, struct error *error);

#endif
