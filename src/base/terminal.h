/* SPDX-License-Identifier: GPL-2.0 */
/* Standard output, where nothing that a process chose can steer the terminal. */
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

/* Each makes its text safe, and only then adds colour: on a capable terminal, without NO_COLOR. */
void print_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
void print_styled(enum style style, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Leaves the line open. */
void print_part(enum style style, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* On one line. json-c alone would pass C1 controls and the marks that reorder text. */
void print_json(json_object *value);

enum style severity_style(const char *severity);

#endif
