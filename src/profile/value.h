/* SPDX-License-Identifier: GPL-2.0 */
/* The typed values of an expression, and the operations on them. */
#ifndef DMG_PROFILE_VALUE_H
#define DMG_PROFILE_VALUE_H

#include "base/error.h"
#include "kernel/btf_types.h"
#include "profile/rule_code.h"

enum value_kind {
	VALUE_NUMBER,
	VALUE_POINTER,	/* to the type */
	VALUE_REGISTER, /* of the type, which may be a structure around one number */
	VALUE_LVALUE,	/* of the type, in memory; its address less the offset is on the stack */
};

struct value {
	enum value_kind kind;
	struct member member;
};

/* Without BTF there are no types, and every step succeeds. */
struct emitter {
	const struct btf *btf;
	struct code code;
	struct error *error;
};

/* The variable is an argument's index, or DMG_VAR_RESULT. */
struct value value_of_variable(struct emitter *emitter, int variable, __u32 type);

/* Each emits code and updates the value. Loading leaves a number or a pointer. */
int value_load(struct emitter *emitter, struct value *value);
int value_dereference(struct emitter *emitter, struct value *value);
int value_address(struct emitter *emitter, struct value *value);
int value_member(struct emitter *emitter, struct value *value, const char *name);
int value_cast(struct emitter *emitter, struct value *value, const char *structure);

/* Both are loaded, and the right one is on top. Pointers count in elements, as in C. */
int value_combine(struct emitter *emitter, struct value *left, enum dmg_operation operation,
		  const struct value *right);

#endif
