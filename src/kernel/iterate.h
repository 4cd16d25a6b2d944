/* SPDX-License-Identifier: GPL-2.0 */
/* Runs a BPF iterator to its end and collects what it writes. */
#ifndef DMG_KERNEL_ITERATE_H
#define DMG_KERNEL_ITERATE_H

#include <stdbool.h>
#include <stddef.h>

/*
 * An iterator over vmas takes each process's mmap_lock, which any user can hold for ever. So with
 * `may_stall` the iterator runs in a child, and the call fails with -ETIMEDOUT if that child stops
 * making progress. The caller frees the output, or passes NULL to discard it.
 */
int iterate(int link, bool may_stall, void **output, size_t *size);

/* False outside the initial PID namespace: an iterator sees only the caller's namespace. */
bool sees_all_processes(void);

#endif
