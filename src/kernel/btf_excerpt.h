/* SPDX-License-Identifier: GPL-2.0 */
/* The part of the kernel's BTF that the programs refer to. */
#ifndef DMG_KERNEL_BTF_EXCERPT_H
#define DMG_KERNEL_BTF_EXCERPT_H

#include <bpf/btf.h>

/*
 * libbpf reads every type of the kernel once for each type that it relocates, which is a tenth of
 * the time to start. The excerpt has the kernel's types that have the name of one of the programs',
 * and what those contain. Its pointers all point to void. Returns NULL without memory.
 */
struct btf *btf_excerpt(const struct btf *kernel, const struct btf *programs);

#endif
