/* SPDX-License-Identifier: GPL-2.0 */
/* Runs another program as a filter, between files in memory. */
#ifndef DMG_INSPECT_TOOL_H
#define DMG_INSPECT_TOOL_H

#include <stddef.h>

#include "base/error.h"

/* `input` is a descriptor, or -1 for none. Returns a file with the program's standard output. */
int tool_run(const char *const *command, int input, struct error *error);

/* Runs it to its end. Returns 1 if it failed, or a negative errno if it did not start. */
int tool_spawn(const char *program, const char *const *command, int input, int output,
	       int complaints);

/* Returns a new file in memory, at its start. */
int file_of_bytes(const void *bytes, size_t size);

/* For a library or a program that takes only a path. */
struct file_path {
	char text[32];
};

struct file_path path_of_file(int file);

#endif
