// SPDX-License-Identifier: GPL-2.0
#include "kernel/symbols.h"

#include <errno.h>
#include <string.h>

#include "base/util.h"

int symbols_open(struct symbols *symbols)
{
	symbols->list = fopen("/proc/kallsyms", "re");
	return symbols->list ? 0 : -errno;
}

/* A line is "ADDRESS TYPE NAME", and for a module ends with "\t[MODULE]". */
const struct symbol *symbols_next_function(struct symbols *symbols)
{
	while (fgets(symbols->line, sizeof(symbols->line), symbols->list)) {
		char *rest = symbols->line;

		strsep(&rest, " ");

		const char *type = strsep(&rest, " ");
		char *name = strsep(&rest, "\t\n");

		if (!name || !*type || !strchr("tTwW", *type))
			continue;
		symbols->last.function = strsep(&name, ".");
		symbols->last.suffix = name ?: "";
		symbols->last.module = "kernel";
		if (rest && *rest == '[')
			symbols->last.module = strsep(&rest, "]") + 1;
		return &symbols->last;
	}
	return NULL;
}

void symbols_close(struct symbols *symbols)
{
	close_stream(&symbols->list);
}
