// SPDX-License-Identifier: GPL-2.0
#include "kernel/btf_layout.h"

#include <bpf/btf.h>

#include "base/util.h"
#include "policy_table.h"

/* A map's definition points to its key and value. No other pointer is followed. */
#define POINTERS_FOLLOWED 1

static uint64_t hash_number(uint64_t hash, uint64_t number)
{
	for (int shift = 0; shift < 64; shift += 8)
		hash = dmg_hash_byte(hash, number >> shift);
	return hash;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the monitor's own types */
static uint64_t hash_type(uint64_t hash, const struct btf *btf, uint32_t id, int pointers)
{
	int resolved = btf__resolve_type(btf, id);
	const struct btf_type *type = resolved > 0 ? btf__type_by_id(btf, resolved) : NULL;

	if (!type)
		return hash;
	hash = hash_number(hash, btf_kind(type));
	if (btf_is_ptr(type))
		return pointers ? hash_type(hash, btf, type->type, pointers - 1) : hash;
	if (btf_is_array(type))
		return hash_type(hash_number(hash, btf_array(type)->nelems), btf,
				 btf_array(type)->type, pointers);
	for (uint32_t i = 0; btf_is_datasec(type) && i < btf_vlen(type); i++) {
		uint32_t variable = btf_var_secinfos(type)[i].type;

		hash = hash_text(
			hash, btf__name_by_offset(btf, btf__type_by_id(btf, variable)->name_off));
		hash = hash_type(hash, btf, variable, pointers);
	}
	for (uint32_t i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
		const struct btf_member *member = &btf_members(type)[i];

		hash = hash_text(hash, btf__name_by_offset(btf, member->name_off));
		hash = hash_type(hash_number(hash, member->offset), btf, member->type, pointers);
	}
	return btf_is_datasec(type) ? hash : hash_number(hash, type->size);
}

uint64_t btf_hash_layout(uint64_t hash, const struct btf *btf, const char *name)
{
	int id = btf__find_by_name(btf, name);

	return id > 0 ? hash_type(hash, btf, id, POINTERS_FOLLOWED) : 0;
}
