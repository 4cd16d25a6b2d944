/* SPDX-License-Identifier: GPL-2.0 */
/* Escapes text that may reach a console, so that syzkaller does not take it for a crash. */
#ifndef DMG_BASE_CRASH_WORDS_H
#define DMG_BASE_CRASH_WORDS_H

/* Returns a new string, or NULL without memory. `BUG:` becomes `BUG\x3a`. */
char *crash_words_defuse(const char *text);

/* The same for JSON, which keeps its meaning. */
char *crash_words_defuse_json(const char *json);

#endif
