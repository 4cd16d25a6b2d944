// SPDX-License-Identifier: GPL-2.0
#include "profile/rule_code.h"

void code_step(struct code *code, struct dmg_step step)
{
	unsigned int *length = &code->length[code->moment];
	unsigned int *depth = &code->depth[code->moment];

	if (step.operation == DMG_OP_NUMBER || step.operation == DMG_OP_GET)
		code->too_deep |= ++*depth > DMG_RULE_STACK;
	else if (step.operation != DMG_OP_LOAD)
		--*depth;
	if (*length == DMG_RULE_STEPS)
		code->too_long = true;
	else
		code->rule->code[code->moment][(*length)++] = step;
}

void code_operation(struct code *code, enum dmg_operation operation)
{
	code_step(code, (struct dmg_step){ .operation = operation });
}

static void small_number(struct code *code, int32_t number)
{
	code_step(code, (struct dmg_step){ .operation = DMG_OP_NUMBER, .operand = number });
}

/* An operand is a signed 32-bit number, so a larger one is built from pieces. */
void code_number(struct code *code, uint64_t number)
{
	const int piece = 16;
	int shift = 0;

	while ((int64_t)number >> shift != (int32_t)((int64_t)number >> shift))
		shift += piece;
	small_number(code, (int32_t)((int64_t)number >> shift));
	while ((shift -= piece) >= 0) {
		small_number(code, piece);
		code_operation(code, DMG_OP_SHIFT_LEFT);
		small_number(code, (uint16_t)(number >> shift));
		code_operation(code, DMG_OP_OR);
	}
}

void code_get(struct code *code, enum dmg_variable variable)
{
	code_step(code, (struct dmg_step){ DMG_OP_GET, sizeof(uint64_t), false, variable });
}

void code_set(struct code *code, enum dmg_variable variable)
{
	code_step(code, (struct dmg_step){ .operation = DMG_OP_SET, .operand = variable });
}

void code_apply(struct code *code, enum dmg_operation operation, uint64_t number)
{
	code_number(code, number);
	code_operation(code, operation);
}
