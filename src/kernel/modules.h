/* SPDX-License-Identifier: GPL-2.0 */
/* What sysfs tells of a kernel module, and its BTF. */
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
	bool of_any_machine; /* so they need not be of the modules that are loaded here */
};

int module_btfs_add(struct module_btfs *btfs, const char *argument, struct error *error);

/* The kernel spells a module's name with underscores. */
struct module_name {
	char text[64];
};

struct module_name module_name(const char *name);

/* Differs each time that the module is loaded. 0 while it is absent or on its way out. */
uint64_t module_load_id(const char *module);

bool module_is_built_in(const char *module);

/*
 * The BTF that has the module's functions. It is the kernel's own, and not the caller's to free,
 * where the module is built in or NULL. A file that was given for the module comes first.
 */
int module_open_btf(const char *module, const struct module_btfs *btfs, struct btf *kernel,
		    struct btf **btf, struct error *error);
void module_close_btf(struct btf *btf, const struct btf *kernel);

#endif
