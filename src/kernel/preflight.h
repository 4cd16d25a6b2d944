/* SPDX-License-Identifier: GPL-2.0 */
/* Finds out, before anything is loaded, why the monitor could not run here. */
#ifndef DMG_KERNEL_PREFLIGHT_H
#define DMG_KERNEL_PREFLIGHT_H

#include "kernel/kernel.h"

bool is_administrator(void);

/* Only for root does this try the bpf system call. */
int preflight_machine(struct error *error);
int preflight_kernel(const struct kernel *kernel, struct error *error);

/* Checks the machine and the user, and explains a failure in one sentence with its remedy. */
int preflight(void);

#endif
