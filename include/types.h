/* SPDX-License-Identifier: GPL-2.0 */
/* Fixed-width types for the headers that the BPF programs, the gate and the daemon share. */
#ifndef DMG_TYPES_H
#define DMG_TYPES_H

#ifdef __bpf__
#include "vmlinux.h"
#else
#include <linux/types.h>
#endif

#endif
