/* SPDX-License-Identifier: GPL-2.0 */
/* Measures the memory layout of the running kernel. */
#ifndef DMG_CALIBRATE_H
#define DMG_CALIBRATE_H

#include "kernel.h"
#include "layout.h"
#include "ram.h"

int calibrate(const struct kernel *kernel, const struct ram *ram, struct dmg_layout *layout);

#endif
