// SPDX-License-Identifier: GPL-2.0
#include "kernel/btf_excerpt.h"

#include <string.h>

#include "base/util.h"
#include "kernel/btf_types.h"

#define NAME_SLOTS 8192

struct excerpt {
	const struct btf *kernel;
	__u32 *new_ids; /* indexed by the kernel's id; 0 until the type is included */
	__u32 *old_ids; /* the kernel's ids of the included types, in the excerpt's order */
	__u32 count;
};

/* A CO-RE flavour, such as "page___old", stands for the type without that suffix. */
static size_t name_slot(const struct btf *btf, const struct btf_type *type)
{
	char name[128];

	snprintf(name, sizeof(name), "%s", type_name(btf, type));

	char *flavour = strstr(name, "___");

	if (flavour)
		*flavour = '\0';
	return hash_text(FNV_SEED, name) % NAME_SLOTS;
}

static bool can_be_relocated(const struct btf_type *type)
{
	return type->name_off &&
	       (btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type));
}

static __u32 include_type(struct excerpt *excerpt, __u32 id)
{
	if (!id || id >= btf__type_cnt(excerpt->kernel))
		return 0;
	if (!excerpt->new_ids[id]) {
		excerpt->old_ids[excerpt->count] = id;
		excerpt->new_ids[id] = ++excerpt->count;
	}
	return excerpt->new_ids[id];
}

/* A hash collision only includes a type that is not needed, which is harmless. */
static void include_named_types(struct excerpt *excerpt, const struct btf *programs)
{
	__u32 types = btf__type_cnt(excerpt->kernel);
	bool is_wanted[NAME_SLOTS] = {};

	for (__u32 id = 1; id < btf__type_cnt(programs); id++)
		if (can_be_relocated(btf__type_by_id(programs, id)))
			is_wanted[name_slot(programs, btf__type_by_id(programs, id))] = true;
	for (__u32 id = 1; id < types; id++) {
		const struct btf_type *type = btf__type_by_id(excerpt->kernel, id);

		if (can_be_relocated(type) && is_wanted[name_slot(excerpt->kernel, type)])
			include_type(excerpt, id);
	}
}

static void include_referenced_types(struct excerpt *excerpt, struct btf_type *copy)
{
	if (btf_is_ptr(copy) || btf_is_func_proto(copy))
		copy->type = 0;
	if (btf_is_mod(copy) || btf_is_typedef(copy))
		copy->type = include_type(excerpt, copy->type);
	if (btf_is_array(copy)) {
		btf_array(copy)->type = include_type(excerpt, btf_array(copy)->type);
		btf_array(copy)->index_type = include_type(excerpt, btf_array(copy)->index_type);
	}
	for (int i = 0; btf_is_composite(copy) && i < btf_vlen(copy); i++)
		btf_members(copy)[i].type = include_type(excerpt, btf_members(copy)[i].type);
	for (int i = 0; btf_is_func_proto(copy) && i < btf_vlen(copy); i++)
		btf_params(copy)[i].type = 0;
}

struct btf *btf_excerpt(const struct btf *kernel, const struct btf *programs)
{
	auto_free __u32 *new_ids = calloc(btf__type_cnt(kernel), sizeof(*new_ids));
	auto_free __u32 *old_ids = calloc(btf__type_cnt(kernel), sizeof(*old_ids));
	struct excerpt excerpt = { kernel, new_ids, old_ids, 0 };
	struct btf *btf = new_ids && old_ids ? btf__new_empty() : NULL;

	if (!btf)
		return NULL;
	include_named_types(&excerpt, programs);
	for (__u32 done = 0; done < excerpt.count; done++) {
		int id = btf__add_type(btf, kernel, btf__type_by_id(kernel, old_ids[done]));

		if (id < 0) {
			btf__free(btf);
			return NULL;
		}
		include_referenced_types(&excerpt, (struct btf_type *)btf__type_by_id(btf, id));
	}
	return btf;
}
