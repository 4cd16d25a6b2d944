/* SPDX-License-Identifier: GPL-2.0 */
/* UTF-16 as Windows saves it. iconv would need modules, which a static program cannot load. */
#ifndef DMG_BASE_UTF16_H
#define DMG_BASE_UTF16_H

#include <stdbool.h>
#include <stddef.h>

/* Whether it starts with a byte order mark, or with ASCII in two bytes. */
bool is_utf16(const char *bytes, size_t length);

/*
 * Writes UTF-8, for which twice the length is room enough, and says how much. Returns false at
 * half a character.
 */
bool utf16_to_utf8(const char *bytes, size_t length, char *text, size_t *written);

#endif
