/* SPDX-License-Identifier: GPL-2.0 */
/* The policy as the BPF programs get it, and the hash by which both sides compare names. */
#ifndef DMG_POLICY_TABLE_H
#define DMG_POLICY_TABLE_H

#include "events.h"

#define DMG_MAX_MODE_RULES	 32
#define DMG_MAX_EXCEPTIONS	 64
#define DMG_MAX_POLICY_RULES	 (DMG_MAX_EXCEPTIONS + DMG_MAX_MODE_RULES)
#define DMG_POLICY_RULE_SLOTS	 128 /* a power of two, for the verifier */
#define DMG_DOMAIN_SLOTS	 8   /* the same */
#define DMG_CGROUP_LEVELS	 16
#define DMG_FILE_VERSIONS	 4
#define DMG_FUNCTION_BYTES	 128
#define DMG_TRACER_MODULES	 3
#define DMG_MAX_STOPPING_DRIVERS 8
#define DMG_ANY			 0xff

enum dmg_mode {
	DMG_MODE_AUDIT,
	DMG_MODE_CONTAIN,
	DMG_MODE_BLOCK,
	DMG_MODE_COUNT,
};

/* The conditions of a policy rule that need a look at the stacks or at the holder. */
enum dmg_condition {
	DMG_IF_CODE = 1 << 0, /* function and module */
	DMG_IF_EXECUTABLE = 1 << 1,
	DMG_IF_USER = 1 << 2,
	DMG_IF_CGROUP = 1 << 3,
	DMG_IF_NEVER = 1 << 4,
};

/* Why a rule has DMG_IF_NEVER. */
enum dmg_inactive {
	DMG_ACTIVE,
	DMG_EXPIRED,
	DMG_NAMES_ALLOCATOR,
	DMG_NO_SUCH_USER,
	DMG_NO_SUCH_FILE,
	DMG_INACTIVE_COUNT,
};

/* An exception, or a rule that sets the mode. Names are stored as hashes, and 0 matches any. */
struct dmg_policy_rule {
	__u64 function;
	__u64 module;
	__u64 executables[DMG_FILE_VERSIONS]; /* the files that had the path, newest first */
	__u64 cgroup;
	__u64 fingerprint;
	__u64 identity; /* hash of an exception's text, so its hits outlast a reload */
	__u32 uid;
	__u8 conditions;
	__u8 domain;
	__u8 kind;
	__u8 mode;
	__u8 inactive;
	__u8 counter; /* an exception's index in dmg_state.hits, plus one */
};

struct dmg_policy {
	__u64 quarantine_limit;
	__u64 kernel_name;				  /* the module name of built-in code */
	__u64 tracer_modules[DMG_TRACER_MODULES];	  /* their frames match no rule */
	__u64 stopping_drivers[DMG_MAX_STOPPING_DRIVERS]; /* see bpf/respond/stopped.h */
	__u64 fingerprint_seeds[DMG_KIND_COUNT][DMG_DOMAIN_SLOTS];
	__u64 fingerprints; /* a hash of the active ones */
	__u32 kills_per_minute;
	__u32 alert_burst;
	__u32 alerts_per_minute;
	__u32 fold_repeats;
	__u32 mode;
	__u32 conditions; /* of all rules together */
	__u32 rule_count;
	struct dmg_policy_rule rules[DMG_POLICY_RULE_SLOTS]; /* the first match wins */
};

/* One step of FNV-1a. Fingerprints depend on it, so it never changes. */
static inline __attribute__((always_inline, unused)) __u64 dmg_fingerprint_byte(__u64 hash,
										__u8 byte)
{
	return (hash ^ byte) * 0x100000001b3ULL;
}

/*
 * Start from the secret seed: users name their own cgroups, and could otherwise pick a collision.
 */
static inline __attribute__((always_inline, unused)) __u64 dmg_hash_byte(__u64 hash, __u8 byte)
{
	hash = (hash ^ byte) * 0x9e3779b97f4a7c15ULL;
	return hash ^ (hash >> 29);
}

#endif
