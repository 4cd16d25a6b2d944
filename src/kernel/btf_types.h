/* SPDX-License-Identifier: GPL-2.0 */
/* Questions about C types, put to BTF. */
#ifndef DMG_KERNEL_BTF_TYPES_H
#define DMG_KERNEL_BTF_TYPES_H

#include <bpf/btf.h>
#include <stdbool.h>
#include <stdio.h>

struct member {
	__u32 type;
	__u32 bit_offset;
	__u32 bits; /* 0 unless it is a bit field */
};

const char *type_name(const struct btf *btf, const struct btf_type *type);

/* Without its qualifiers and other names. Void has the id 0. */
const struct btf_type *plain_type(const struct btf *btf, __u32 id);

/* In bytes, or 0 for a type that has none. */
__u32 type_size(const struct btf *btf, __u32 id);

bool type_is_number(const struct btf *btf, __u32 id);
bool type_is_signed(const struct btf *btf, __u32 id);
bool type_is_struct(const struct btf *btf, __u32 id, const char *name);

/* Also looks in members that have no name. */
bool type_member(const struct btf *btf, __u32 id, const char *name, struct member *member);

/* Writes the type as C does, ready for a name to follow. */
void type_print(FILE *stream, const struct btf *btf, __u32 id);

/* Looks only at the BTF's own types, not those of its base. Returns 0 for none, -1 for several. */
int own_type_named(const struct btf *btf, const char *name, __u32 kind);

#endif
