/* SPDX-License-Identifier: GPL-2.0 */
/* Finds and opens the ELF file that holds the debug info of one build of a module or kernel. */
#ifndef DMG_INSPECT_DEBUG_FILE_H
#define DMG_INSPECT_DEBUG_FILE_H

#include <elfutils/libdwfl.h>

#include "alert/build_id.h"
#include "base/error.h"

struct debug_file {
	Dwfl *session;
	Dwfl_Module *module;
};

/* Searches files and folders, whose list ends with NULL, for exactly that build. */
int debug_file_open(struct debug_file *file, const char *const *roots, const char *module,
		    const struct build_id *id, struct error *error);
int debug_file_read(struct debug_file *file, const char *path, struct error *error);
void debug_file_close(struct debug_file *file);

Elf_Scn *elf_section_named(Elf *elf, const char *name);

#define auto_debug_file __attribute__((cleanup(debug_file_close)))

#endif
