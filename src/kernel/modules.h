/* SPDX-License-Identifier: GPL-2.0 */
/* Reads a kernel module's state and BTF. */
#ifndef DMG_KERNEL_MODULES_H
#define DMG_KERNEL_MODULES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define MAX_MODULE_BTFS 32

struct btf;

/* The values of --module-btf, each MODULE=FILE. */
struct module_btfs {
	const char *all[MAX_MODULE_BTFS];
	size_t count;
};

int module_btfs_add(struct module_btfs *btfs, const char *argument, struct error *error);

/* NULL if none is given for the module, which may be NULL too. */
const char *module_btf_file(const struct module_btfs *btfs, const char *module);

/* The kernel spells a module's name with underscores. */
struct module_name {
	char text[64];
};

struct module_name module_name(const char *name);

/* A number that differs for each load of the module, or 0 if it is absent or unloading. */
uint64_t module_load_id(const char *module);

bool module_is_built_in(const char *module);

/* If the loaded module has a build id, an ELF file must contain the same note. */
bool module_is_of_another_build(const char *module, const char *file);

/*
 * Opens the BTF that describes the module's functions. A file from --module-btf takes precedence.
 * Otherwise, if `module` is NULL or built in, the result is `kernel` itself, which
 * module_close_btf() does not free.
 */
int module_open_btf(const char *module, const struct module_btfs *btfs, struct btf *kernel,
		    struct btf **btf, struct error *error);
void module_close_btf(struct btf *btf, const struct btf *kernel);

#endif
