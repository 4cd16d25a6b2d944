/* SPDX-License-Identifier: GPL-2.0 */
/* A driver profile: validated, then compiled against a module's BTF. */
#ifndef DMG_PROFILE_PROFILE_H
#define DMG_PROFILE_PROFILE_H

#include "profile/rule.h"

#define PROFILE_VERSION 1

enum profile_proof {
	PROVED_FROM_SOURCE,
	PROVED_BY_MATCHING,
	PROVED_BY_RUNNING,
	PROFILE_PROOF_COUNT,
};

extern const char *const profile_proof_names[PROFILE_PROOF_COUNT];

/* Points into the JSON, which must outlive it. */
struct profile {
	json_object *root;
	const char *name;
	const char *module; /* NULL for functions of the kernel */
	enum profile_proof proof;
	uint32_t flags; /* DMG_PROFILE_*, from "pool" */
};

struct rules {
	struct rule all[DMG_PROFILE_RULES];
	unsigned int count;
};

int profile_read(json_object *root, struct profile *profile, struct error *error);
int profile_compile(const struct profile *profile, const struct btf *btf, struct rules *rules,
		    struct error *error);

/* Fails with -ENOENT if the BTF has no function of that name. */
int profile_compile_function(const struct profile *profile, const struct btf *btf, const char *name,
			     struct rule *rule, struct error *error);

/* The modules whose GPUs the profile serves, one by one, and then NULL. */
const char *profile_driver(const struct profile *profile, size_t index);

/* The same, after the module that has the functions. */
const char *profile_module(const struct profile *profile, size_t index);

const struct rule *rules_find(const struct rules *rules, const char *function);
bool rules_have(const struct rules *rules, enum dmg_rule_event event);

#endif
