/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Keeps the unused parts of the daemon's heap out of RAM. Loading the BPF programs leaves that heap
 * large and mostly empty.
 */
#ifndef DMG_KERNEL_FOOTPRINT_H
#define DMG_KERNEL_FOOTPRINT_H

#include <stdbool.h>

/*
 * While THP is allowed, khugepaged fills the unused parts, 2 MiB at a time. Children inherit the
 * setting.
 */
void footprint_allow_huge_pages(bool allowed);

/* Call it after any work that allocates, which may have faulted unused pages back in. */
void footprint_shrink(void);

#endif
