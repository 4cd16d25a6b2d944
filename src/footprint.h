/* SPDX-License-Identifier: GPL-2.0 */
/* Loading leaves the daemon's heap large and mostly empty. These keep its holes out of RAM. */
#ifndef DMG_FOOTPRINT_H
#define DMG_FOOTPRINT_H

/* Or khugepaged fills the holes, 2 MiB at a time. */
void footprint_refuse_huge_pages(void);

/* For after any work that allocates: it may have touched a page of a hole. */
void footprint_shrink(void);

#endif
