/* SPDX-License-Identifier: GPL-2.0 */
/* The settings and the live state that the BPF programs share with the daemon. */
#ifndef DMG_STATE_H
#define DMG_STATE_H

#include "policy_table.h"
#include "events.h"
#include "layout.h"
#include "rules.h"

/*
 * A later build takes over the BPF maps if their types and this number are the same. Raise it with
 * any change to what a bit, a key or a value in them means.
 */
#define DMG_STATE_VERSION 1

#define DMG_GROUP_PAGES	 8  /* pages whose metadata shares a cache line */
#define DMG_CHUNK_PAGES	 16 /* mappings in one element of the mapping table */
#define DMG_PFN_BITS	 36 /* RAM at higher pfns is not tracked */
#define DMG_MAX_SPANS	 8
#define DMG_MAX_SEARCHES 16
#define DMG_HOOK_SLOTS	 64 /* a power of two, for the verifier */

/* The rules of driver profiles are counted as further hooks. */
#define DMG_RULE_HOOK(rule) (DMG_HOOK_SLOTS + (rule))
#define DMG_COUNTED_SLOTS   DMG_RULE_HOOK(DMG_RULE_SLOTS)

enum dmg_hook {
#define HOOK(id, ...) DMG_HOOK_##id,
#include "hook_list.h"
	DMG_HOOK_COUNT,
};

/* How the function of a hook takes its arguments. */
enum dmg_form {
	DMG_FORM_PLAIN,
	DMG_FORM_PACKED,  /* in a structure */
	DMG_FORM_PER_VMA, /* vmas in place of their mm_structs */
};

/* A hook that runs on kprobes has one at its function's entry, and maybe one at the return. */
#define DMG_PROBE(hook, returning) ((hook) * 2 + (returning))
#define DMG_PROBE_AWAITS_RETURN	   (1ULL << 32) /* in an attach cookie, above the probe's number */
#define DMG_PROBE_EPOCH_SHIFT	   33		/* and above that, the epoch of a profile */
#define DMG_PROBE_SLOTS		   (DMG_COUNTED_SLOTS * 2)

/* How often a kprobe's program has run on one CPU. */
struct dmg_probe_runs {
	__u64 runs;
	__u64 hits; /* the kernel's count at the last run, plus one */
};

enum dmg_counter {
	DMG_COUNT_VIOLATIONS,
	DMG_COUNT_VIOLATING_PAGES,
	DMG_COUNT_CPU_MAPPED, /* one such pair per domain, in their order */
	DMG_COUNT_CPU_UNMAPPED,
	DMG_COUNT_IOMMU_MAPPED,
	DMG_COUNT_IOMMU_UNMAPPED,
	DMG_COUNT_GPU_MAPPED,
	DMG_COUNT_GPU_UNMAPPED,
	DMG_COUNT_UNMATCHED_UNMAPS,
	DMG_COUNT_DRIFT,
	DMG_COUNT_TABLE_FULL,
	DMG_COUNT_RING_FULL,
	DMG_COUNT_UNDECIDED,
	DMG_COUNT_CONDEMNED,
	DMG_COUNT_KILLS_WITHHELD,
	DMG_COUNT_DENIED,
	DMG_COUNT_FREES_REFUSED,
	DMG_COUNT_MAPS_REFUSED,
	DMG_COUNT_STACKS_RECOGNIZED,
	DMG_COUNTER_COUNT,
};

/* Reasons to wake the daemon. Each flag wakes it once, and not again until it clears the flag. */
enum dmg_wakeup {
	DMG_WAKEUP_LOSS = 1 << 0,
	DMG_WAKEUP_UNMATCHED = 1 << 1,
	DMG_WAKEUP_COUNTS = 1 << 2,
	DMG_WAKEUP_KILL = 1 << 3,
	DMG_WAKEUP_SEARCH = 1 << 4,
	DMG_WAKEUP_KILL_LIMIT = 1 << 5,
	DMG_WAKEUP_QUARANTINE = 1 << 6,
	DMG_WAKEUP_MODULES = 1 << 7,
};

/* A range of physical memory with contiguous page metadata, in units of DMG_GROUP_PAGES pages. */
struct dmg_span {
	__u64 first_group;
	__u64 groups;
	__u64 first_index;
};

struct dmg_settings {
	struct dmg_layout layout;
	struct dmg_span spans[DMG_MAX_SPANS];
	__u64 seed;
	__u64 call_secret;
	__u64 chunk_capacity;
	__u64 space_cost; /* what one space is charged, in chunks */
	__u32 cpus;
	__u32 mode; /* the strongest that the programs can carry out */
	__u32 has_policy_rules;
	__u32 kernel_has_btf;
	__u32 history;
	__u64 probed; /* one bit per hook that runs on kprobes */
	__u8 forms[DMG_HOOK_SLOTS];
};

/* A search whose alert was folded or dropped. */
struct dmg_queued_search {
	__u64 taken;
	__u64 ready;
	struct dmg_search search;
};

/* The addresses of the kernel's own counters for a kprobe. */
struct dmg_probe_counters {
	__u64 hits; /* per CPU */
	__u64 nested;
	__u64 unreturned;
};

/* The state that is private to one instance, since two run side by side during an upgrade. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): keeps readers off a busy line */
struct dmg_own_state {
	__u64 retiring; /* first in every build: the programs are being detached, in any order */
	__u64 program_stats[DMG_HOOK_SLOTS];
	__u64 inherited_losses[DMG_HOOK_SLOTS];
	struct dmg_probe_counters probes[DMG_PROBE_SLOTS];
	struct dmg_profile_probes profiles[DMG_PROFILE_SLOTS];

	__u64 rescued[DMG_HOOK_SLOTS] __attribute__((aligned(64)));
	__u64 probe_skips[DMG_COUNTED_SLOTS];
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): keeps readers off a busy line */
struct dmg_state {
	/* Read by the hooks, seldom written. */
	__u32 live;
	__u32 doubled; /* two instances see each event */
	__u64 daemon;  /* the daemon's process cookie */
	__u64 denials; /* kill entries plus deny entries */
	__u64 late_blocks;
	__u64 reserve_chunks;
	__u64 wakeups;
	__u64 next_miss_check;
	__u64 misses_seen;
	__u64 lost_calls;
	__u64 review_again;
	__u64 device_mappings_doubtful; /* an unmap was missed */
	__u64 imports_unseen;		/* a driver may hold a dma-buf that no hook saw */
	__u64 new_owner_losses_handled;
	__u64 tracing;
	struct dmg_profile_state profiles[DMG_PROFILE_SLOTS];
	__u64 policy_in_force;
	struct dmg_policy policies[2];

	__u64 chunks __attribute__((aligned(64)));
	__u64 spaces;
	__u64 unwinding_paid_until;
	__u64 traces_dropped;
	__u64 events;
	__u64 excepted;
	__u64 hits[DMG_POLICY_RULE_SLOTS];
	__u64 identified; /* the result of DMG_COMMAND_IDENTIFY */

	__u64 kill_window_start;
	__u64 kills_in_window;
	__u64 held_pages;
	__u64 kept_pages;
	__u64 over_limit;
	struct dmg_queued_search searches[DMG_MAX_SEARCHES];
	struct dmg_search searching; /* what the running search is for */
};

/* Marks an mm or a process that holds a dangling mapping, to be killed and denied the device. */
struct dmg_kill_entry {
	__u64 cookie;
	__u32 device;
	__u32 kill; /* 0 when only the device is denied */
};

/* A live process that has a kill entry, as listed for the daemon. */
struct dmg_kill_target {
	__u64 key;
	__u64 process;
	__u32 pid; /* in the daemon's PID namespace; 0 if it is not visible there */
	__u32 kill;
};

/* Denies a device to a user whose pages have filled the quarantine. */
struct dmg_deny_entry {
	__u32 uid;
	__u32 device;
};

/* What the daemon can ask of the control program. */
enum dmg_command {
	DMG_COMMAND_INTRODUCE,	   /* the caller is the daemon */
	DMG_COMMAND_WATCH_PROGRAM, /* hook, fd of its program */
	DMG_COMMAND_COUNT_LOSSES,  /* hook; returns the events that it missed */
	DMG_COMMAND_EXCLUDE,	   /* first pfn and length of a range that may not be RAM */
	DMG_COMMAND_CALL_CORE,	   /* fails unless the core runs */
	DMG_COMMAND_FLUSH_COUNTS,
	DMG_COMMAND_EXPIRE_PENDING_MAPS,
	DMG_COMMAND_FORGET_NEW_OWNERS,
	DMG_COMMAND_DROP_KILL_ENTRY, /* key, and whether only if its process has ended */
	DMG_COMMAND_DROP_DENY_ENTRIES,
	DMG_COMMAND_IDENTIFY, /* fd of an executable */
	DMG_COMMAND_ABANDON_QUARANTINE,
};

_Static_assert(DMG_COMMAND_FLUSH_COUNTS == 5, "see DMG_EVENT_FORMAT");

#endif
