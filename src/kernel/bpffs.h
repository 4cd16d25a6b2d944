/* SPDX-License-Identifier: GPL-2.0 */
/* Opens and locks the bpffs folder in which the monitor is pinned. */
#ifndef DMG_KERNEL_BPFFS_H
#define DMG_KERNEL_BPFFS_H

#include <stdbool.h>

#include "base/error.h"

#define BPFFS	   "/sys/fs/bpf"
#define PIN_FOLDER BPFFS "/dmguard"

/*
 * Returns a descriptor that holds the folder's lock, -EWOULDBLOCK if another daemon has the lock,
 * or another negative errno with `error` set. With `create`, mounts bpffs and makes the folder if
 * they are missing.
 */
int bpffs_lock(bool create, struct error *error);

#endif
