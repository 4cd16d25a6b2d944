// SPDX-License-Identifier: GPL-2.0
#include "kernel/btf_types.h"

#include <string.h>

#define MAX_NESTING 8

const char *type_name(const struct btf *btf, const struct btf_type *type)
{
	return btf__name_by_offset(btf, type->name_off) ?: "";
}

static const struct btf_type *type_or_void(const struct btf *btf, __u32 id)
{
	return btf__type_by_id(btf, id) ?: btf__type_by_id(btf, 0);
}

/* The loop is bounded, since BTF from a file may contain a cycle. */
static const struct btf_type *unqualified(const struct btf *btf, __u32 id, bool past_typedefs)
{
	const struct btf_type *type = type_or_void(btf, id);

	for (int i = 0; i < 4 * MAX_NESTING; i++) {
		if (!btf_is_mod(type) && !(past_typedefs && btf_is_typedef(type)))
			break;
		type = type_or_void(btf, type->type);
	}
	return type;
}

const struct btf_type *plain_type(const struct btf *btf, __u32 id)
{
	return unqualified(btf, id, true);
}

__u32 type_size(const struct btf *btf, __u32 id)
{
	__s64 size = btf__type_by_id(btf, id) ? btf__resolve_size(btf, id) : 0;

	return size > 0 ? size : 0;
}

bool type_is_number(const struct btf *btf, __u32 id)
{
	const struct btf_type *type = plain_type(btf, id);

	return (btf_is_int(type) || btf_is_any_enum(type)) && type->size <= sizeof(__u64);
}

bool type_is_signed(const struct btf *btf, __u32 id)
{
	const struct btf_type *type = plain_type(btf, id);

	if (btf_is_any_enum(type))
		return btf_kflag(type);
	return btf_is_int(type) && btf_int_encoding(type) & BTF_INT_SIGNED;
}

bool type_is_struct(const struct btf *btf, __u32 id, const char *name)
{
	const struct btf_type *type = plain_type(btf, id);

	return (btf_is_struct(type) || btf_is_fwd(type)) && !strcmp(type_name(btf, type), name);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as anonymous members nest */
static bool find_member(const struct btf *btf, __u32 id, const char *name, struct member *member,
			int depth, int *budget)
{
	const struct btf_type *type = plain_type(btf, id);

	for (int i = 0;
	     depth < MAX_NESTING && btf_is_composite(type) && i < btf_vlen(type) && --*budget > 0;
	     i++) {
		const struct btf_member *found = &btf_members(type)[i];
		const char *member_name = btf__name_by_offset(btf, found->name_off) ?: "";

		if (member_name[0] && !strcmp(member_name, name))
			*member = (struct member){ found->type, 0,
						   btf_member_bitfield_size(type, i) };
		else if (member_name[0] ||
			 !find_member(btf, found->type, name, member, depth + 1, budget))
			continue;
		member->bit_offset += btf_member_bit_offset(type, i);
		return true;
	}
	return false;
}

bool type_member(const struct btf *btf, __u32 id, const char *name, struct member *member)
{
	return find_member(btf, id, name, member, 0, &(int){ MAX_MEMBERS_SEARCHED });
}

static const char *keyword_of(const struct btf_type *type)
{
	if (btf_is_union(type) || (btf_is_fwd(type) && btf_kflag(type)))
		return "union ";
	if (btf_is_struct(type) || btf_is_fwd(type))
		return "struct ";
	return btf_is_any_enum(type) ? "enum " : "";
}

void type_print(FILE *stream, const struct btf *btf, __u32 id)
{
	const struct btf_type *type = unqualified(btf, id, false);
	int stars = 0;

	for (; btf_is_ptr(type) && stars < MAX_NESTING; stars++)
		type = unqualified(btf, type->type, false);
	fprintf(stream, "%s%s %.*s", keyword_of(type),
		type->name_off ? type_name(btf, type) : "void", stars, "********");
}

int own_type_named(const struct btf *btf, const char *name, __u32 kind)
{
	const struct btf *base = btf__base_btf(btf);
	__u32 types = btf__type_cnt(btf);
	int found = 0;

	for (__u32 id = base ? btf__type_cnt(base) : 1; id < types; id++) {
		const struct btf_type *type = btf__type_by_id(btf, id);

		if (btf_kind(type) == kind && !strcmp(type_name(btf, type), name))
			found = found ? -1 : (int)id;
	}
	return found;
}
