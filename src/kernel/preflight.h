/* SPDX-License-Identifier: GPL-2.0 */
/* Checks, before anything is loaded, that the monitor can run on this machine. */
#ifndef DMG_KERNEL_PREFLIGHT_H
#define DMG_KERNEL_PREFLIGHT_H

#include "kernel/kernel.h"

bool is_administrator(void);

/* Tries the bpf system call only if the caller has CAP_SYS_ADMIN. */
int preflight_machine(struct error *error);
int preflight_kernel(const struct kernel *kernel, struct error *error);

/* Checks the machine and the caller's privileges. */
int preflight(struct error *error);

#endif
