/* SPDX-License-Identifier: GPL-2.0 */
/* The policy's lists: modes, exceptions and requirements. The field of each is the whole policy. */
#ifndef DMG_POLICY_RULES_H
#define DMG_POLICY_RULES_H

#include "policy/keys.h"

extern const struct key_type key_modes;
extern const struct key_type key_exceptions;
extern const struct key_type key_requirements;

#endif
