/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Harmless work that makes the kernel call hooked functions. A trigger returns true if it is sure
 * that the kernel had to make the call, and false if this machine cannot do the work.
 */
#ifndef DMG_MONITOR_SELFTEST_TRIGGERS_H
#define DMG_MONITOR_SELFTEST_TRIGGERS_H

#include <stdbool.h>

bool trigger_pages(void);
bool trigger_fork(void);
bool trigger_discard(void);
bool trigger_truncate(void);
bool trigger_move(void);
bool trigger_split(void);
bool trigger_hugetlb(void);
bool trigger_raw_fault(void);
bool trigger_remap_btf(void);
bool trigger_remap_memory(void);
bool trigger_insert_page(void);
bool trigger_dma(void);
bool trigger_files(void);

#endif
