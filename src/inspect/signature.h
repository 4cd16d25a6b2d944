/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the pages, the count, the address and the table among a function's arguments. */
#ifndef DMG_INSPECT_SIGNATURE_H
#define DMG_INSPECT_SIGNATURE_H

#include "kernel/btf_types.h"

#define EXPRESSION_TEXT 256

/* A parameter that points to a struct. */
struct object {
	const char *name; /* NULL for none */
	const char *type;
};

/* Each text is an expression of a profile, or empty. */
struct signature {
	const char *function;
	const char *layout;  /* the key of "pages", or NULL */
	const char *element; /* NULL for a struct page * */
	char pages[EXPRESSION_TEXT];
	char count[EXPRESSION_TEXT];
	char address[EXPRESSION_TEXT];
	struct object buffer; /* the pages are a member of this */
	struct object table;  /* named like a page table */
	struct object other;  /* the first that is neither */
	bool has_pool;
	bool has_entries; /* it takes a list of addresses and lengths */
	bool is_for_cpu;  /* it takes a vma or a fault */
	bool returns_errno;
	bool returns_nothing;
};

struct signature signature_read(const struct btf *btf, const struct btf_type *function);

/* Whether one of the words, which spaces divide, stands between the name's underscores. */
bool name_has_any(const char *name, const char *words);

#endif
