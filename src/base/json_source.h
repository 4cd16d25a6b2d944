/* SPDX-License-Identifier: GPL-2.0 */
/* What has to be seen in the text of a JSON file, because json-c misreads or forgets it. */
#ifndef DMG_BASE_JSON_SOURCE_H
#define DMG_BASE_JSON_SOURCE_H

#include "base/error.h"

unsigned int json_source_line(const char *text, size_t offset);

/* Turns comments into spaces. json-c would read on past one that ends in two stars. */
int json_source_blank_comments(char *text, struct error *error);

/*
 * For valid JSON without comments. Refuses a key that holds a NUL, at which json-c cuts it off,
 * and describes the first key that an object has twice. Without one, the repeat is empty.
 */
int json_source_check_keys(const char *text, struct error *repeat, struct error *error);

#endif
