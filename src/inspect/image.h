/* SPDX-License-Identifier: GPL-2.0 */
/* Opens kernels and modules as distributions ship them. */
#ifndef DMG_INSPECT_IMAGE_H
#define DMG_INSPECT_IMAGE_H

#include "base/error.h"

struct btf;

/* Returns a descriptor of the file, or of what it holds if it is compressed or a boot image. */
int image_unpack(const char *path, struct error *error);

/* The file is raw BTF, a vmlinux, or what a boot loader starts. */
int image_read_btf(const char *path, struct btf **btf, struct error *error);

#endif
