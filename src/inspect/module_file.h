/* SPDX-License-Identifier: GPL-2.0 */
/* All that can be learnt of a module, from its file or from the running kernel. */
#ifndef DMG_INSPECT_MODULE_FILE_H
#define DMG_INSPECT_MODULE_FILE_H

#include "inspect/module_code.h"
#include "kernel/modules.h"

struct module_file {
	struct module_name name; /* empty for the kernel itself */
	struct btf *kernel_btf;
	struct btf *btf;
	struct module_code code;
};

/*
 * Any of the three may be NULL. Without a path, the module is the loaded or else the installed one.
 * With a kernel's image, the files may be another machine's.
 */
int module_file_open(struct module_file *module, const char *name, const char *path,
		     const char *kernel_image, struct error *error);
void module_file_close(struct module_file *module);

#define auto_module_file __attribute__((cleanup(module_file_close)))

#endif
