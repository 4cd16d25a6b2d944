/* SPDX-License-Identifier: GPL-2.0 */
/* Measures how predictable the running kernel's allocators are. */
#ifndef DMG_HEAP_HEAP_AUDIT_H
#define DMG_HEAP_HEAP_AUDIT_H

#include "base/error.h"
#include "base/json.h"

/*
 * Fills the object. Returns 0 if it is clean, 1 with findings, or a negative errno.
 * The BTF file, which may be NULL, is used only where the kernel has no BTF.
 */
int heap_audit(const char *btf_path, json_object *heap, struct error *error);

void heap_print(json_object *heap);

#endif
