/* SPDX-License-Identifier: GPL-2.0 */
/* Cuts the kernel's BTF down to the types that the BPF programs refer to. */
#ifndef DMG_KERNEL_BTF_EXCERPT_H
#define DMG_KERNEL_BTF_EXCERPT_H

#include <bpf/btf.h>

/*
 * For each type that it relocates, libbpf scans all of the kernel's types, which takes a tenth of
 * the time to start. The excerpt holds only the kernel types that share a name with a type in
 * `programs`, and the types embedded in those. All of its pointers point to void. Returns NULL if
 * out of memory.
 */
struct btf *btf_excerpt(const struct btf *kernel, const struct btf *programs);

#endif
