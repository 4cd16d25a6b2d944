/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Harmless work that the kernel cannot do without calling a hooked function. Each trial returns
 * whether it is sure of that; one that this machine cannot do returns false.
 */
#ifndef DMG_MONITOR_SELFTEST_TRIGGERS_H
#define DMG_MONITOR_SELFTEST_TRIGGERS_H

#include <stdbool.h>

bool trial_pages(void);
bool trial_fork(void);
bool trial_discard(void);
bool trial_truncate(void);
bool trial_move(void);
bool trial_split(void);
bool trial_hugetlb(void);
bool trial_raw_fault(void);
bool trial_remap_btf(void);
bool trial_remap_memory(void);
bool trial_insert_page(void);
bool trial_dma(void);
bool trial_files(void);

#endif
