/* SPDX-License-Identifier: GPL-2.0 */
/* The frames that are tasks' kernel stacks, upper page tables and pipe buffers. */
#ifndef DMG_AUDIT_KERNEL_PAGES_H
#define DMG_AUDIT_KERNEL_PAGES_H

#include <stddef.h>

#include "audit/inspector.h"

struct occupants {
	struct dmg_occupant *by_frame;
	size_t count;
};

/* Does nothing the second time. */
int occupants_list(struct occupants *occupants, const struct inspector *inspector);

/* NULL if the frame had none when they were listed. */
const struct dmg_occupant *occupants_find(const struct occupants *occupants, __u64 pfn);

#endif
