/* SPDX-License-Identifier: GPL-2.0 */
/* Emits a rule's code for the stack machine of include/rules.h. */
#ifndef DMG_PROFILE_RULE_CODE_H
#define DMG_PROFILE_RULE_CODE_H

#include <stdbool.h>
#include <stdint.h>

#include "rules.h"

struct code {
	struct dmg_rule *rule;
	enum dmg_moment moment; /* whose code is being emitted */
	unsigned int length[DMG_MOMENT_COUNT];
	unsigned int depth[DMG_MOMENT_COUNT];
	bool too_long;
	bool too_deep;
};

void code_step(struct code *code, struct dmg_step step);
void code_operation(struct code *code, enum dmg_operation operation);
void code_number(struct code *code, uint64_t number);
void code_get(struct code *code, enum dmg_variable variable);
void code_set(struct code *code, enum dmg_variable variable);

/* Combines the value on top with a number. */
void code_apply(struct code *code, enum dmg_operation operation, uint64_t number);

#endif
