/* SPDX-License-Identifier: GPL-2.0 */
/* A kprobe as a bare link. libbpf would switch its event off when it lets go of a pinned one. */
#ifndef DMG_KERNEL_KPROBE_H
#define DMG_KERNEL_KPROBE_H

#include <stdbool.h>
#include <stdint.h>

/* Returns the link's descriptor, or a negative errno. */
int kprobe_link(int program, const char *function, bool at_return, uint64_t cookie);

#endif
