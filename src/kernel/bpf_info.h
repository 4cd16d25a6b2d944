/* SPDX-License-Identifier: GPL-2.0 */
/* What the kernel says of a BPF program or map. All give 0 for a descriptor that is neither. */
#ifndef DMG_KERNEL_BPF_INFO_H
#define DMG_KERNEL_BPF_INFO_H

#include <linux/bpf.h>
#include <stdint.h>

struct bpf_prog_info program_info(int program);
struct bpf_map_info map_info(int map);

/* The kernel counts runs only while BPF statistics are on. */
uint64_t program_runs(int program);

#endif
