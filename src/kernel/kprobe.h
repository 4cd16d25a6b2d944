/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Attaches a kprobe as a plain BPF link. libbpf's own link would disable the perf event when it is
 * destroyed, even if it is pinned.
 */
#ifndef DMG_KERNEL_KPROBE_H
#define DMG_KERNEL_KPROBE_H

#include <stdbool.h>
#include <stdint.h>

/* Returns the link's descriptor, or a negative errno. */
int kprobe_link(int program, const char *function, bool at_return, uint64_t cookie);

#endif
