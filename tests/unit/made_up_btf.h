/* SPDX-License-Identifier: GPL-2.0 */
/* The BTF of a made-up driver, and its structures as the compiler lays them out. */
#ifndef DMG_MADE_UP_BTF_H
#define DMG_MADE_UP_BTF_H

#include <bpf/btf.h>
#include <stddef.h>
#include <stdint.h>

struct tagged {
	uint64_t word;
};

struct pool {
	int8_t bias;
	uint8_t low : 3;
	uint8_t wide : 5;
	unsigned int sizes[4];
	struct pool *next;
	struct tagged tag;
};

#define BIT_OFFSET(member) (8 * offsetof(struct pool, member))

static inline int add_pool(struct btf *btf, int number, int tagged)
{
	int small = btf__add_int(btf, "signed char", 1, BTF_INT_SIGNED);
	int byte = btf__add_int(btf, "unsigned char", 1, 0);
	int sizes = btf__add_array(btf, number, number, 4);
	int pointer = btf__add_ptr(btf, (int)btf__type_cnt(btf) + 1);

	btf__add_struct(btf, "pool", sizeof(struct pool));
	btf__add_field(btf, "bias", small, 0, 0);
	btf__add_field(btf, "low", byte, 8, 3);
	btf__add_field(btf, "wide", byte, 11, 5);
	btf__add_field(btf, "sizes", sizes, BIT_OFFSET(sizes), 0);
	btf__add_field(btf, "next", pointer, BIT_OFFSET(next), 0);
	btf__add_field(btf, "tag", tagged, BIT_OFFSET(tag), 0);
	return pointer;
}

#define GET  "struct page *get(struct pool *pool)"
#define PUT  "void put(struct pool *pool, struct page **pages, struct tagged *tags)"
#define WORK "int work(struct pool *pool, int small, unsigned long large, struct tagged tag)"
#define WIDE "void wide(struct pool pool)"

static inline struct btf *made_up_btf(void)
{
	struct btf *btf = btf__new_empty();
	int integer = btf__add_int(btf, "int", 4, BTF_INT_SIGNED);
	int number = btf__add_int(btf, "unsigned int", 4, 0);
	int word = btf__add_int(btf, "long unsigned int", 8, 0);
	int page = btf__add_ptr(btf, btf__add_struct(btf, "page", 64));
	int pages = btf__add_ptr(btf, btf__add_const(btf, page));
	int tagged = btf__add_struct(btf, "tagged", sizeof(struct tagged));

	btf__add_field(btf, "word", word, 0, 0);

	int tags = btf__add_ptr(btf, tagged);
	int pool = add_pool(btf, number, tagged);
	int signature = btf__add_func_proto(btf, page);

	btf__add_func_param(btf, "pool", pool);
	btf__add_func(btf, "get", BTF_FUNC_STATIC, signature);
	signature = btf__add_func_proto(btf, 0);
	btf__add_func_param(btf, "pool", pool);
	btf__add_func_param(btf, "pages", pages);
	btf__add_func_param(btf, "tags", tags);
	btf__add_func(btf, "put", BTF_FUNC_STATIC, signature);
	signature = btf__add_func_proto(btf, integer);
	btf__add_func_param(btf, "pool", pool);
	btf__add_func_param(btf, "small", integer);
	btf__add_func_param(btf, "large", word);
	btf__add_func_param(btf, "tag", tagged);
	btf__add_func(btf, "work", BTF_FUNC_STATIC, signature);
	signature = btf__add_func_proto(btf, 0);
	btf__add_func_param(btf, "pool", pool + 1);
	btf__add_func(btf, "wide", BTF_FUNC_STATIC, signature);
	return btf;
}

#endif
