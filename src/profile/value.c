// SPDX-License-Identifier: GPL-2.0
#include "profile/value.h"

#define WORD_BITS 64

static struct value of_type(enum value_kind kind, __u32 type)
{
	return (struct value){ kind, { .type = type } };
}

struct value value_of_variable(struct emitter *emitter, int variable, __u32 type)
{
	const struct btf *btf = emitter->btf;

	code_step(&emitter->code, (struct dmg_step){ DMG_OP_GET, btf ? type_size(btf, type) : 0,
						     btf && type_is_signed(btf, type), variable });
	return of_type(VALUE_REGISTER, type);
}

static int load_lvalue(struct emitter *emitter, const struct member *lvalue)
{
	__u32 bytes = type_size(emitter->btf, lvalue->type);
	bool is_signed = type_is_signed(emitter->btf, lvalue->type);
	__u32 low_bits = lvalue->bit_offset % 8;

	if (lvalue->bits)
		bytes = (low_bits + lvalue->bits + 7) / 8;
	if (lvalue->bits && (is_signed || low_bits + lvalue->bits >= WORD_BITS))
		return error_set(emitter->error,
				 "a bit field must be unsigned, and lie in one word");
	code_step(&emitter->code, (struct dmg_step){ DMG_OP_LOAD, bytes, is_signed,
						     (__s32)(lvalue->bit_offset / 8) });
	if (lvalue->bits) {
		code_apply(&emitter->code, DMG_OP_SHIFT_RIGHT, low_bits);
		code_apply(&emitter->code, DMG_OP_AND, (1ULL << lvalue->bits) - 1);
	}
	return 0;
}

int value_load(struct emitter *emitter, struct value *value)
{
	if (!emitter->btf || value->kind == VALUE_NUMBER || value->kind == VALUE_POINTER)
		return 0;

	const struct btf_type *type = plain_type(emitter->btf, value->member.type);
	int err = 0;

	if (value->kind == VALUE_LVALUE && btf_is_array(type)) {
		value->member.type = btf_array(type)->type;
		return value_address(emitter, value);
	}
	if (!btf_is_ptr(type) && !type_is_number(emitter->btf, value->member.type))
		return error_set(emitter->error, "\"%s\" is neither a number nor a pointer",
				 type->name_off ? type_name(emitter->btf, type) : "void");
	if (value->kind == VALUE_LVALUE)
		err = load_lvalue(emitter, &value->member);
	*value = btf_is_ptr(type) ? of_type(VALUE_POINTER, type->type) : of_type(VALUE_NUMBER, 0);
	return err;
}

int value_dereference(struct emitter *emitter, struct value *value)
{
	int err = value_load(emitter, value);

	if (!err && emitter->btf && value->kind != VALUE_POINTER)
		return error_set(emitter->error, "a number is used as a pointer");
	value->kind = VALUE_LVALUE;
	return err;
}

int value_address(struct emitter *emitter, struct value *value)
{
	if (value->kind != VALUE_LVALUE || value->member.bits)
		return error_set(emitter->error, "\"&\" needs something in memory");
	if (value->member.bit_offset)
		code_apply(&emitter->code, DMG_OP_ADD, value->member.bit_offset / 8);
	*value = of_type(VALUE_POINTER, value->member.type);
	return 0;
}

/* The module's own struct comes first, since the kernel may have another of that name. */
static int struct_named(const struct btf *btf, const char *name)
{
	const struct btf *base = btf__base_btf(btf);

	return own_type_named(btf, name, BTF_KIND_STRUCT) ?:
		       base ? own_type_named(base, name, BTF_KIND_STRUCT) :
			      0;
}

int value_member(struct emitter *emitter, struct value *value, const char *name)
{
	const struct btf *btf = emitter->btf;
	struct member member;

	if (!btf)
		return 0;

	const struct btf_type *type = plain_type(btf, value->member.type);
	int id = btf_is_fwd(type) ? struct_named(btf, type_name(btf, type)) :
				    (int)value->member.type;

	if (value->kind == VALUE_NUMBER || value->kind == VALUE_POINTER || btf_is_ptr(type))
		return error_set(emitter->error, "what comes before \".%s\" is no structure", name);
	if (id <= 0 || !type_member(btf, id, name, &member))
		return error_set(emitter->error, "\"%s\" has no member \"%s\"",
				 type_name(btf, type), name);
	if (value->kind == VALUE_REGISTER &&
	    (member.bits || type_size(btf, member.type) != type_size(btf, id)))
		return error_set(emitter->error, "\"%s\" is only a part of its register", name);
	member.bit_offset += value->member.bit_offset;
	value->member = member;
	return 0;
}

int value_cast(struct emitter *emitter, struct value *value, const char *structure)
{
	int id = emitter->btf ? struct_named(emitter->btf, structure) : 0;

	if (emitter->btf && id <= 0)
		return error_set(emitter->error, "BTF has %s struct %s",
				 id ? "more than one" : "no", structure);

	int err = value_load(emitter, value);

	*value = of_type(VALUE_POINTER, id);
	return err;
}

int value_combine(struct emitter *emitter, struct value *left, enum dmg_operation operation,
		  const struct value *right)
{
	bool adds = emitter->btf && (operation == DMG_OP_ADD || operation == DMG_OP_SUBTRACT);

	if (adds && right->kind == VALUE_POINTER)
		return error_set(emitter->error, "a pointer must be on the left of \"+\" or \"-\"");
	if (!adds || left->kind != VALUE_POINTER) {
		*left = of_type(VALUE_NUMBER, 0);
	} else if (!btf_is_void(plain_type(emitter->btf, left->member.type))) {
		__u32 size = type_size(emitter->btf, left->member.type);

		if (!size)
			return error_set(emitter->error, "the size of an element is unknown");
		code_apply(&emitter->code, DMG_OP_MULTIPLY, size);
	}
	code_operation(&emitter->code, operation);
	return 0;
}
