/* SPDX-License-Identifier: GPL-2.0 */
/* Hashes the layout of types, so that a build can tell whether it can read another build's maps. */
#ifndef DMG_KERNEL_BTF_LAYOUT_H
#define DMG_KERNEL_BTF_LAYOUT_H

#include <stdint.h>

struct btf;

/* Hashes the names, offsets and sizes of everything in the named struct or data section. */
uint64_t btf_hash_layout(uint64_t hash, const struct btf *btf, const char *name);

#endif
