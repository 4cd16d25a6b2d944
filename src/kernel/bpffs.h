/* SPDX-License-Identifier: GPL-2.0 */
/* The folder in the BPF file system under which the monitor outlives its daemon. */
#ifndef DMG_KERNEL_BPFFS_H
#define DMG_KERNEL_BPFFS_H

#include <stdbool.h>

#include "base/error.h"

#define BPFFS	   "/sys/fs/bpf"
#define PIN_FOLDER BPFFS "/dmguard"

/*
 * Returns a descriptor that holds the folder's lock, -EWOULDBLOCK if another daemon has it, or
 * another error with the obstacle. With create, it mounts and makes what is missing.
 */
int bpffs_lock(bool create, struct error *error);

#endif
