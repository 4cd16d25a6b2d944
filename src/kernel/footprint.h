/* SPDX-License-Identifier: GPL-2.0 */
/* Loading leaves the daemon's heap large and mostly empty. These keep its holes out of RAM. */
#ifndef DMG_KERNEL_FOOTPRINT_H
#define DMG_KERNEL_FOOTPRINT_H

#include <stdbool.h>

/* While they are allowed, khugepaged fills the holes, 2 MiB at a time. Children inherit this. */
void footprint_allow_huge_pages(bool allowed);

/* For after any work that allocates: it may have touched a page of a hole. */
void footprint_shrink(void);

#endif
