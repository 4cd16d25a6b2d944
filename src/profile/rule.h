/* SPDX-License-Identifier: GPL-2.0 */
/* Compiles one entry of a profile's functions. */
#ifndef DMG_PROFILE_RULE_H
#define DMG_PROFILE_RULE_H

#include "base/json.h"
#include "profile/prototype.h"
#include "rules.h"

struct rule {
	struct dmg_rule compiled;
	char function[IDENTIFIER_TEXT];
	long refusal;
};

static inline bool rule_can_be_refused(const struct rule *rule)
{
	return rule->compiled.event == DMG_RULE_FREE || rule->compiled.event == DMG_RULE_MAP;
}

/* Checks the keys of the entry, and reads its prototype. */
int rule_read(json_object *entry, struct prototype *prototype, struct error *error);

/* Call rule_read() first. Without BTF, this checks everything except the types. */
int rule_compile(json_object *entry, const struct prototype *prototype, const struct btf *btf,
		 __u32 function, struct rule *rule, struct error *error);

#endif
