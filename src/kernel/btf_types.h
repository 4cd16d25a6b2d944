/* SPDX-License-Identifier: GPL-2.0 */
/* Looks up C types in BTF. */
#ifndef DMG_KERNEL_BTF_TYPES_H
#define DMG_KERNEL_BTF_TYPES_H

#include <bpf/btf.h>
#include <stdbool.h>
#include <stdio.h>

/* BTF from a file may have a struct that contains itself many times. */
#define MAX_MEMBERS_SEARCHED 20000

struct member {
	__u32 type;
	__u32 bit_offset;
	__u32 bits; /* 0 unless it is a bit field */
};

const char *type_name(const struct btf *btf, const struct btf_type *type);

/* Strips qualifiers and typedefs. The id of void is 0. */
const struct btf_type *plain_type(const struct btf *btf, __u32 id);

/* In bytes, or 0 for a type without a size. */
__u32 type_size(const struct btf *btf, __u32 id);

bool type_is_number(const struct btf *btf, __u32 id);
bool type_is_signed(const struct btf *btf, __u32 id);
bool type_is_struct(const struct btf *btf, __u32 id, const char *name);

/* Also searches anonymous structs and unions. */
bool type_member(const struct btf *btf, __u32 id, const char *name, struct member *member);

/* Prints the type in C syntax, ready for a name to follow. */
void type_print(FILE *stream, const struct btf *btf, __u32 id);

/*
 * Returns the type's id, 0 if there is none, or -1 if there are several. Skips the base of split
 * BTF.
 */
int own_type_named(const struct btf *btf, const char *name, __u32 kind);

#endif
