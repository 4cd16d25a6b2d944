/* SPDX-License-Identifier: GPL-2.0 */
/* Hashes the layout of types, so that a build can tell whether it would misread another. */
#ifndef DMG_KERNEL_BTF_LAYOUT_H
#define DMG_KERNEL_BTF_LAYOUT_H

#include <stdint.h>

struct btf;

/* Of a structure or a data section: the names, places and sizes of all that it holds. */
uint64_t btf_hash_layout(uint64_t hash, const struct btf *btf, const char *name);

#endif
