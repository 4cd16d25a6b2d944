/* SPDX-License-Identifier: GPL-2.0 */
/* Compiles the C expressions of a profile. */
#ifndef DMG_PROFILE_EXPRESSION_H
#define DMG_PROFILE_EXPRESSION_H

#include "profile/prototype.h"
#include "profile/value.h"

/* What the expressions of one function share. */
struct scope {
	struct emitter emitter;
	const struct prototype *prototype;
	const struct btf_type *signature; /* NULL without BTF */
	const char *before_text;	  /* the one expression that before() saves at entry */
	size_t before_length;
	struct value before;
};

/* Adds code that leaves the value on the stack, loaded. The text must outlive the scope. */
int expression_compile(struct scope *scope, const char *text, struct value *value);

#endif
