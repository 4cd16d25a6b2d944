/* SPDX-License-Identifier: GPL-2.0 */
/* Prints to standard output, with control characters escaped: process names are untrusted. */
#ifndef DMG_BASE_TERMINAL_H
#define DMG_BASE_TERMINAL_H

#include <stdbool.h>

#include "base/json.h"

enum style {
	STYLE_PLAIN,
	STYLE_TITLE,
	STYLE_GOOD,
	STYLE_WARNING,
	STYLE_BAD,
};

/* Whether it is a terminal, with TERM other than dumb. */
bool terminal_is_capable(int descriptor);

/* Each escapes its text, then adds colour if the terminal is capable and NO_COLOR is unset. */
void print_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
void print_styled(enum style style, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Prints no newline. */
void print_part(enum style style, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* On one line. json-c alone would pass C1 controls and the marks that reorder text. */
void print_json(json_object *value);

enum style severity_style(const char *severity);

#endif
