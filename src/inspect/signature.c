// SPDX-License-Identifier: GPL-2.0
#include "inspect/signature.h"

#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "rules.h"

#define MAX_EMBEDDING 3

#define COUNT_WORDS   "n nr num count cnt npages nrpages numpages"
#define SIZE_WORDS    "size len length bytes range"
#define ADDRESS_WORDS "va iova vaddr gpuva addr address start"
#define TABLE_WORDS \
	"vm mmu mmut pt pgtable pagetable table as aspace space ctx context domain gart gtt"
#define POOL_WORDS "pool cache freelist"
#define CPU_TYPES  "vm_area_struct vm_fault mm_struct"

enum role {
	ROLE_PAGES,
	ROLE_COUNT,
	ROLE_SIZE,
	ROLE_ADDRESS,
};

bool name_has_any(const char *name, const char *words)
{
	char word[32];

	for (size_t length; *words; words += length + (words[length] != '\0')) {
		length = strcspn(words, " ");
		snprintf(word, sizeof(word), "%.*s", (int)length, words);
		if (text_has_word(name, "_", word))
			return true;
	}
	return false;
}

/* What the type points to, or 0. */
static __u32 pointee(const struct btf *btf, __u32 id)
{
	return btf_is_ptr(plain_type(btf, id)) ? plain_type(btf, id)->type : 0;
}

static bool points_to(const struct btf *btf, __u32 id, const char *structure)
{
	return type_is_struct(btf, pointee(btf, id), structure);
}

static bool plays(const struct btf *btf, const char *name, __u32 type, enum role role)
{
	if (role == ROLE_PAGES)
		return points_to(btf, pointee(btf, type), "page");
	if (!type_is_number(btf, type))
		return false;
	if (role == ROLE_COUNT)
		return name_has_any(name, COUNT_WORDS) &&
		       !name_has_any(name, "use ref pin dirty free") &&
		       (strstr(name, "page") || text_has_word(COUNT_WORDS, " ", name));
	if (role == ROLE_SIZE)
		return text_has_word(SIZE_WORDS, " ", name);
	return name_has_any(name, ADDRESS_WORDS) && !name_has_any(name, "dma phys user cpu");
}

/* Appends the path of a member in that role, which may lie in an embedded struct. */
/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
static bool find_member(const struct btf *btf, __u32 id, enum role role, int depth, char *path,
			int *budget)
{
	const struct btf_type *type = plain_type(btf, id);
	size_t length = strlen(path);

	for (int nested = 0; nested <= (depth < MAX_EMBEDDING) && btf_is_composite(type);
	     nested++) {
		for (int i = 0; i < btf_vlen(type) && --*budget > 0; i++) {
			const struct btf_member *member = &btf_members(type)[i];
			const char *name = btf__name_by_offset(btf, member->name_off) ?: "";

			snprintf(path + length, EXPRESSION_TEXT - length, "%s%s", name,
				 nested && *name ? "." : "");
			if (nested ? find_member(btf, member->type, role, depth + 1, path, budget) :
				     plays(btf, name, member->type, role))
				return true;
		}
	}
	path[length] = '\0';
	return false;
}

static bool find_in_object(const struct btf *btf, const char *name, __u32 type, enum role role,
			   char expression[EXPRESSION_TEXT])
{
	char path[EXPRESSION_TEXT];

	snprintf(path, sizeof(path), "%s->", name);
	/* An address deep inside a buffer is most often the CPU's. */
	if (!find_member(btf, pointee(btf, type), role, role == ROLE_ADDRESS ? MAX_EMBEDDING : 0,
			 path, &(int){ MAX_MEMBERS_SEARCHED }))
		return false;
	snprintf(expression, EXPRESSION_TEXT, "%.200s%s", path,
		 role == ROLE_SIZE ? " >> PAGE_SHIFT" : "");
	return true;
}

static void take_pages(struct signature *signature, const char *layout, const char *name,
		       const char *member)
{
	if (signature->layout)
		return;
	signature->layout = layout;
	snprintf(signature->pages, EXPRESSION_TEXT, "%s%s", name, member);
}

static void read_number(struct signature *signature, const struct btf *btf, const char *name,
			__u32 type)
{
	if (!signature->layout && name_has_any(name, "pfn phys paddr pa")) {
		signature->element = name_has_any(name, "pfn") ? "pfn" : "address";
		take_pages(signature, "run", name, "");
	} else if (!*signature->address && plays(btf, name, type, ROLE_ADDRESS)) {
		snprintf(signature->address, EXPRESSION_TEXT, "%s", name);
	} else if (*signature->count) {
		return;
	} else if (plays(btf, name, type, ROLE_COUNT)) {
		snprintf(signature->count, EXPRESSION_TEXT, "%s", name);
	} else if (plays(btf, name, type, ROLE_SIZE)) {
		snprintf(signature->count, EXPRESSION_TEXT, "%s >> PAGE_SHIFT", name);
	} else if (!strcmp(name, "order")) {
		snprintf(signature->count, EXPRESSION_TEXT, "1 << order");
	}
}

static void read_plain_parameter(struct signature *signature, const struct btf *btf,
				 const char *name, __u32 type)
{
	if (type_is_number(btf, type))
		read_number(signature, btf, name, type);
	else if (points_to(btf, type, "page"))
		take_pages(signature, "run", name, "");
	else if (plays(btf, name, type, ROLE_PAGES))
		take_pages(signature, "array", name, "");
	else if (points_to(btf, type, "scatterlist"))
		take_pages(signature, "scatterlist", name, "");
	else if (points_to(btf, type, "sg_table"))
		take_pages(signature, "scatterlist", name, "->sgl");
}

static bool is_list_of_entries(const struct btf *btf, __u32 structure)
{
	struct member member;

	return type_member(btf, structure, "addr", &member) &&
	       (type_member(btf, structure, "length", &member) ||
		type_member(btf, structure, "len", &member));
}

static void read_buffer(struct signature *signature, const struct btf *btf, const char *name,
			__u32 type)
{
	signature->layout = "array";
	if (!*signature->count && !find_in_object(btf, name, type, ROLE_COUNT, signature->count))
		find_in_object(btf, name, type, ROLE_SIZE, signature->count);
	if (!*signature->address)
		find_in_object(btf, name, type, ROLE_ADDRESS, signature->address);
}

static void read_object(struct signature *signature, const struct btf *btf, const char *name,
			__u32 type)
{
	const struct btf_type *structure = plain_type(btf, pointee(btf, type));
	struct object object = { name, type_name(btf, structure) };

	if ((!btf_is_struct(structure) && !btf_is_fwd(structure)) ||
	    text_has_word("page scatterlist sg_table", " ", object.type))
		return;
	signature->is_for_cpu |= text_has_word(CPU_TYPES, " ", object.type);
	if (name_has_any(object.type, POOL_WORDS)) {
		signature->has_pool = true;
		signature->other = signature->other.name ? signature->other : object;
	} else if (!signature->table.name && name_has_any(object.type, TABLE_WORDS)) {
		signature->table = object;
	} else if (!signature->layout &&
		   find_in_object(btf, name, type, ROLE_PAGES, signature->pages)) {
		signature->buffer = object;
		read_buffer(signature, btf, name, type);
	} else if (is_list_of_entries(btf, pointee(btf, type))) {
		signature->has_entries = true;
	} else if (!signature->other.name) {
		signature->other = object;
	}
}

struct signature signature_read(const struct btf *btf, const struct btf_type *function)
{
	const struct btf_type *prototype = plain_type(btf, function->type);
	int count = btf_is_func_proto(prototype) ? btf_vlen(prototype) : 0;
	struct signature signature = {
		.function = type_name(btf, function),
		.has_pool = name_has_any(type_name(btf, function), POOL_WORDS),
		.returns_errno = type_is_signed(btf, prototype->type),
		.returns_nothing = btf_is_void(plain_type(btf, prototype->type)),
	};

	if (points_to(btf, prototype->type, "page"))
		take_pages(&signature, "run", "ret", "");
	/* What is passed by itself counts for more than what an object has. */
	for (int of_objects = 0; of_objects <= 1; of_objects++)
		for (int i = 0; i < count && i < DMG_RULE_ARGUMENTS; i++)
			(of_objects ? read_object : read_plain_parameter)(
				&signature, btf,
				btf__name_by_offset(btf, btf_params(prototype)[i].name_off) ?: "",
				btf_params(prototype)[i].type);
	return signature;
}
