/* SPDX-License-Identifier: GPL-2.0 */
/* The policy file: what to enforce, and within which limits. */
#ifndef DMG_POLICY_H
#define DMG_POLICY_H

#include "base/json_file.h"
#include "policy/settings.h"

struct policy policy_defaults(void);

/* These leave the policy unchanged when they fail. */
int policy_read(json_object *root, struct policy *policy, struct error *error);
int policy_parse(const char *text, size_t length, struct policy *policy, struct error *error);

/* Refuses a file that others can write. */
int policy_load(const char *path, struct policy *policy, struct error *error);

/* Every value, defaults included, as a policy of the same meaning. */
json_object *policy_to_json(const struct policy *policy);
json_object *policy_exception_to_json(const struct exception *exception);

#endif
