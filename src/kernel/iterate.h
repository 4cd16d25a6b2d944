/* SPDX-License-Identifier: GPL-2.0 */
/* Runs a BPF iterator to its end and collects what it writes. */
#ifndef DMG_KERNEL_ITERATE_H
#define DMG_KERNEL_ITERATE_H

#include <stdbool.h>
#include <stddef.h>

/*
 * An iterator over memory areas takes each process's lock, which any user can hold for ever. With
 * may_stall it runs in a child, and fails with -ETIMEDOUT once that has stood still for a while.
 * The caller frees the output, and may pass NULL to drop it.
 */
int iterate(int link, bool may_stall, void **output, size_t *size);

/* The kernel shows an iterator only the processes of the caller's PID namespace. */
bool sees_all_processes(void);

#endif
