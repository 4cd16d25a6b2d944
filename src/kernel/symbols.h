/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the running kernel's functions from /proc/kallsyms. */
#ifndef DMG_KERNEL_SYMBOLS_H
#define DMG_KERNEL_SYMBOLS_H

#include <stdio.h>

/* It lasts until the next is read. */
struct symbol {
	const char *function; /* without the compiler's suffix */
	const char *suffix;   /* such as "isra.0", or "" */
	const char *module;   /* or "kernel" */
};

struct symbols {
	FILE *list;
	char line[1024];
	struct symbol last;
};

int symbols_open(struct symbols *symbols);
const struct symbol *symbols_next_function(struct symbols *symbols);
void symbols_close(struct symbols *symbols);

#define auto_symbols __attribute__((cleanup(symbols_close)))

#endif
