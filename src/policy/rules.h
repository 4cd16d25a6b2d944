/* SPDX-License-Identifier: GPL-2.0 */
/* The policy's lists: mode rules, exceptions, requirements and names of profiles. */
#ifndef DMG_POLICY_RULES_H
#define DMG_POLICY_RULES_H

#include "base/json_keys.h"

/* The field of each is the whole policy, since it fills more than one member. */
extern const struct key_type key_modes, key_exceptions, key_requirements;

/* The field is one string, in which each name is followed by a space. */
extern const struct key_type key_profile_names;

extern const struct json_key exception_keys[];

#endif
