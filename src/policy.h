/* SPDX-License-Identifier: GPL-2.0 */
/* The policy file: what to enforce, and within which limits. */
#ifndef DMG_POLICY_H
#define DMG_POLICY_H

#include "json_file.h"
#include "state.h"

#define POLICY_VERSION	  1
#define POLICY_NAMES_TEXT 1024

struct policy {
	uint64_t version;
	enum dmg_mode mode;
	bool fallback; /* run in a weaker mode where the kernel cannot give this one */
	bool kernel_addresses;
	bool history;
	char enforced_profiles[POLICY_NAMES_TEXT]; /* each name is followed by a space */
	char disabled_profiles[POLICY_NAMES_TEXT];
	uint64_t alert_burst;
	uint64_t alerts_per_minute;
	uint64_t kills_per_minute;
	uint64_t quarantine_pages;
	uint64_t mapped_pages; /* 0: as many as there is RAM */
};

struct policy policy_defaults(void);

/* Both leave the policy as it was when they fail. */
int policy_parse(const char *text, size_t length, struct policy *policy, struct obstacle *error);
int policy_load(const char *path, struct policy *policy, struct obstacle *error);

json_object *policy_to_json(const struct policy *policy);

#endif
