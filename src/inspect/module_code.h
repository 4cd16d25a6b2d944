/* SPDX-License-Identifier: GPL-2.0 */
/* Tells what the compiler made of a module's functions: their symbols, copies and calls. */
#ifndef DMG_INSPECT_MODULE_CODE_H
#define DMG_INSPECT_MODULE_CODE_H

#include <libelf.h>

#include "base/json.h"

/* With these, gcc leaves every function that is not declared inline in one piece. */
#define TRACEABLE_FLAGS                                                                           \
	"-g -fno-inline-functions -fno-inline-functions-called-once -fno-inline-small-functions " \
	"-fno-partial-inlining -fno-ipa-sra -fno-ipa-cp -fno-ipa-icf -fno-optimize-sibling-calls"

/* Each member is keyed by a function's name in the source, and is NULL where nothing is known. */
struct module_code {
	json_object *symbols; /* lists of its own and its clones' */
	json_object *callees; /* lists of names */
	json_object *inlined; /* the name of a function that has a copy of it */
};

void module_code_read_elf(struct module_code *code, Elf *elf);
void module_code_read_dwarf(struct module_code *code, const char *path);

/* `module` is "kernel" for what is built in. */
void module_code_read_loaded(struct module_code *code, const char *module);
void module_code_free(struct module_code *code);

bool module_code_has_symbol(const struct module_code *code, const char *function);

/* A symbol such as function.isra.0, or NULL. */
const char *module_code_clone(const struct module_code *code, const char *function);

/* Whether one of the shell patterns matches a function that is at most `depth` calls away. */
bool module_code_calls(const struct module_code *code, const char *function,
		       const char *const *patterns, int depth);

#endif
