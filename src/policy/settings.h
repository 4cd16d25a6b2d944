/* SPDX-License-Identifier: GPL-2.0 */
/* A policy in memory. */
#ifndef DMG_POLICY_SETTINGS_H
#define DMG_POLICY_SETTINGS_H

#include "alert/output_settings.h"
#include "base/names.h"
#include "state.h"

#define POLICY_VERSION	  1
#define POLICY_NAMES_TEXT 1024
#define POLICY_NAME_TEXT  128
#define POLICY_PATH_TEXT  512
#define POLICY_ANY	  (-1)

/* docs/rules.md says why each is safe. */
#define BUILT_IN_STOPPING_DRIVERS "amdgpu mlx5_vdpa "
#define MAX_STOPPING_DRIVERS	  (DMG_MAX_STOPPING_DRIVERS - 2)

/* A mode for the violations that match every field given. The first matching rule wins. */
struct mode_rule {
	char driver[POLICY_NAME_TEXT]; /* a module or a profile; empty for any */
	int domain;		       /* or POLICY_ANY */
	int kind;
	enum dmg_mode mode;
};

/* A violation that matches every field given is only counted. An empty string matches any. */
struct exception {
	char module[POLICY_NAME_TEXT]; /* with _ for -, as the kernel spells it */
	char function[POLICY_NAME_TEXT];
	char executable[POLICY_PATH_TEXT];
	char user[POLICY_NAME_TEXT];	    /* a name or a number */
	char cgroup[POLICY_PATH_TEXT];	    /* starts with a slash, and ends without */
	char fingerprint[POLICY_NAME_TEXT]; /* goes with none of the above */
	char expires[POLICY_NAME_TEXT];	    /* its last day in UTC, as 2026-01-31 */
	char reason[POLICY_PATH_TEXT];
};

enum requirement {
	REQUIRE_CPU = 1 << 0,
	REQUIRE_IOMMU = 1 << 1,
	REQUIRE_DENIAL = 1 << 2,
	REQUIRE_COMPLETE = 1 << 3,
};

struct policy {
	const char *path; /* the file that the daemon read it from, or NULL */
	uint64_t version;
	enum dmg_mode mode;
	bool fallback; /* run in a weaker mode where the kernel cannot give this one */
	bool kernel_addresses;
	bool history;
	bool fold_repeats;
	bool resilient; /* survive stray signals, the OOM killer and injected faults */
	struct mode_rule modes[DMG_MAX_MODE_RULES];
	size_t mode_count;
	struct exception exceptions[DMG_MAX_EXCEPTIONS];
	size_t exception_count;
	unsigned int requirements;
	char required_profiles[POLICY_NAMES_TEXT]; /* each name is followed by a space */
	char enforced_profiles[POLICY_NAMES_TEXT];
	char disabled_profiles[POLICY_NAMES_TEXT];
	char stopping_drivers[POLICY_NAMES_TEXT]; /* beside BUILT_IN_STOPPING_DRIVERS */
	uint64_t alert_burst;
	uint64_t alerts_per_minute;
	uint64_t kills_per_minute;
	uint64_t quarantine_pages;
	uint64_t mapped_pages; /* 0: as many as there is RAM */
	struct output_settings outputs;
};

#endif
