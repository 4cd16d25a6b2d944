/* SPDX-License-Identifier: GPL-2.0 */
/* The heap's facts that need no BPF. */
#ifndef DMG_HEAP_SYSTEM_H
#define DMG_HEAP_SYSTEM_H

#include "heap/facts.h"
#include "kernel/kernel.h"

/* Fails if the allocator is not SLUB. */
int heap_read_btf(const struct kernel *kernel, struct heap_facts *facts, struct error *error);

void heap_read_sysfs(struct heap_facts *facts);

/* Fills in what the static keys did not tell, if the log still holds the boot. */
void heap_read_kernel_log(struct heap_facts *facts);

#endif
