/* SPDX-License-Identifier: GPL-2.0 */
/* The ELF file that holds the debug info of one build of a module or kernel. */
#ifndef DMG_CLI_DEBUG_FILE_H
#define DMG_CLI_DEBUG_FILE_H

#include <limits.h>

#include "alert/build_id.h"
#include "alert/frame.h"
#include "base/error.h"

struct debug_file {
	char path[PATH_MAX];
	int descriptor;
	struct Elf *elf;
};

struct code_place {
	const char *section; /* lives as long as the file is open */
	uint64_t offset;
};

/* Searches files and folders, whose list ends with NULL, for exactly that build. */
int debug_file_find(struct debug_file *file, char *const *roots, const char *module,
		    const struct build_id *id, struct error *error);
void debug_file_close(struct debug_file *file);

/* As in the name of its binutils, or NULL. */
const char *debug_file_triplet(const struct debug_file *file);

/* Where the frame's call is. Fails unless exactly one function fits its name and size. */
bool debug_file_locate(const struct debug_file *file, const struct frame *frame,
		       struct code_place *place);

#endif
