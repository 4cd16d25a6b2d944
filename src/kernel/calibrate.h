/* SPDX-License-Identifier: GPL-2.0 */
/* Measures the memory layout of the running kernel. */
#ifndef DMG_KERNEL_CALIBRATE_H
#define DMG_KERNEL_CALIBRATE_H

#include "kernel/kernel.h"
#include "kernel/ram.h"
#include "layout.h"

int calibrate(const struct kernel *kernel, const struct ram *ram, struct dmg_layout *layout,
	      struct error *error);

#endif
