/* SPDX-License-Identifier: GPL-2.0 */
/* Kernel-owned pages that struct page does not mark: stacks, upper page tables, pipe buffers. */
#ifndef DMG_AUDIT_KERNEL_PAGES_H
#define DMG_AUDIT_KERNEL_PAGES_H

#include <stddef.h>

#include "audit/program.h"

struct kernel_pages {
	struct dmg_kernel_page *by_pfn;
	size_t count;
};

/* Does nothing the second time. */
int kernel_pages_list(struct kernel_pages *kernel_pages, const struct audit_program *program);

/* NULL if the pfn was none of these when they were listed. */
const struct dmg_kernel_page *kernel_pages_find(const struct kernel_pages *kernel_pages, __u64 pfn);

#endif
