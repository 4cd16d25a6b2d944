/* SPDX-License-Identifier: GPL-2.0 */
/* What the running kernel has, as its BTF tells. Nothing here asks for a version number. */
#ifndef DMG_KERNEL_KERNEL_H
#define DMG_KERNEL_KERNEL_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

#define LOST_WITHOUT_BTF \
	"without BTF in the kernel, mappings older than the monitor are not read, missed events are not made up for, and neither the holder of a device mapping nor another process that holds an ordinary one is named"

struct btf;

struct kernel {
	struct btf *btf;
	const char *btf_path; /* NULL when the kernel has BTF of its own */
	uint32_t *symbols;    /* a hash table of BTF ids */
	size_t symbol_slots;
	bool has_trampolines;
	bool has_kprobes;
	bool has_iommu;
};

/* The file, which may be NULL, is used only where the kernel has no BTF. */
int kernel_open(struct kernel *kernel, const char *btf_path, struct error *error);
void kernel_close(struct kernel *kernel);

/* The same for an empty structure, but it fills in only the BTF. */
int kernel_open_btf(struct kernel *kernel, const char *btf_path, struct error *error);

#define auto_kernel __attribute__((cleanup(kernel_close)))

/* The BTF id of a function or a per-CPU variable, or 0. */
int kernel_symbol(const struct kernel *kernel, const char *name);

/*
 * Whether the function's first parameters are as listed, divided by spaces: the name of a structure
 * that is pointed to, * for any pointer, or # for a number.
 */
bool kernel_function_takes(const struct kernel *kernel, int function, const char *parameters);

/* The offset in bytes of a member of the structure with this id, or -1. */
int kernel_member_offset(const struct kernel *kernel, int structure, const char *name);

/* False also where securityfs is not mounted. */
bool kernel_is_locked_down(void);

/* Looks in /proc/kallsyms, which is slow. The address is 0 where they are hidden. */
bool kernel_lists_symbol(const char *name, unsigned long long *address);

#endif
