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
#define DMG_STATE_VERSION 2

#define DMG_GROUP_PAGES	 8  /* pages whose metadata shares a cache line */
#define DMG_CHUNK_PAGES	 16 /* mappings in one element of the mapping table */
#define DMG_PFN_BITS	 36 /* RAM at higher pfns is not tracked */
#define DMG_MAX_SPANS	 8
#define DMG_MAX_SEARCHES 16
#define DMG_HOOK_SLOTS	 64 /* a power of two, for the verifier */

/* The search for suspects sweeps memory by regions, and only those that may have one. */
#define DMG_REGION_PAGES 4096
#define DMG_REGION_FLAGS 8192 /* regions share a flag when there are more */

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
	DMG_FORM_PACKED,    /* in a structure */
	DMG_FORM_PER_VMA,   /* vmas in place of their mm_structs */
	DMG_FORM_WITH_LIST, /* a list comes before the array */
};

/* A hook that runs on kprobes has one at its function's entry, and maybe one at the return. */
#define DMG_PROBE(hook, returning) ((hook) * 2 + (returning))
#define DMG_PROBE_AWAITS_RETURN	   (1ULL << 32) /* in an attach cookie, above the probe's number */
#define DMG_PROBE_EPOCH_SHIFT	   33		/* and above that, the epoch of a profile */
#define DMG_PROBE_SLOTS		   (DMG_COUNTED_SLOTS * 2)

/* These seldom run on kprobes and bring much code, so their entries have a program of their own. */
#define DMG_SELDOM_PROBED                                                                       \
	(1ULL << DMG_HOOK_FAULT | 1ULL << DMG_HOOK_ALIAS_UNMAP | 1ULL << DMG_HOOK_IOMMU_UNMAP | \
	 1ULL << DMG_HOOK_LIST_MAP_ENTRY | 1ULL << DMG_HOOK_IOMMU_MAP_ENTRY)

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
	DMG_COUNT_KERNEL_MAPPED,
	DMG_COUNT_KERNEL_UNMAPPED,
	DMG_COUNT_KVM_MAPPED,
	DMG_COUNT_KVM_UNMAPPED,
	DMG_COUNT_UNMATCHED_UNMAPS,
	DMG_COUNT_DRIFT,
	DMG_COUNT_RING_FULL,
	DMG_COUNT_UNDECIDED,
	DMG_COUNT_CONDEMNED,
	DMG_COUNT_KILLS_WITHHELD,
	DMG_COUNT_DENIED,
	DMG_COUNT_FREES_REFUSED,
	DMG_COUNT_FREES_DELAYED,
	DMG_COUNT_MAPS_REFUSED,
	DMG_COUNT_STACKS_RECOGNIZED,
	DMG_COUNT_SUSPECTS,
	DMG_COUNT_SUSPECTS_CLEARED,
	DMG_COUNT_BRIEF_MAPPINGS,
	DMG_COUNT_STOPPED_MAPPINGS,
	DMG_COUNT_DIVERTED,
	DMG_COUNTER_COUNT,
};

/* The tables that can be full. Each has a counter, after those above. */
enum dmg_table {
	DMG_TABLE_MAPPINGS,
	DMG_TABLE_DEVICE_MAPPINGS, /* of tables that cannot be read */
	DMG_TABLE_MAP_CALLS,
	DMG_TABLE_DOMAINS,
	DMG_TABLE_HOTPLUG,
	DMG_TABLE_DRIVERS,
	DMG_TABLE_CLIENTS,
	DMG_TABLE_SEARCHES,
	DMG_TABLE_COUNT,
};

#define DMG_COUNT_FULL(table) (DMG_COUNTER_COUNT + (table))

/* Not 0 on a CPU while a program there has emptied a slot whose token is still in its word. */
#define DMG_COUNT_DROPS_UNDER_WAY DMG_COUNT_FULL(DMG_TABLE_COUNT)

#define DMG_COUNT_CHUNKS    (DMG_COUNT_DROPS_UNDER_WAY + 1)
#define DMG_COUNT_SPACES    (DMG_COUNT_CHUNKS + 1)
#define DMG_COUNT_UNCHARGED (DMG_COUNT_SPACES + 1) /* the first of the batches; see charge() */
#define DMG_CHARGE_BATCHES  4
#define DMG_COUNTER_SLOTS   (DMG_COUNT_UNCHARGED + DMG_CHARGE_BATCHES)

/* The parts of a walk. */
enum dmg_walk {
	DMG_WALK_IOMMU = 1 << 0,
	DMG_WALK_TRACKED = 1 << 1, /* the mapping table, against the real tables */
	DMG_WALK_CPU = 1 << 2,
	DMG_WALK_ALL = (1 << 3) - 1,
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
	DMG_WAKEUP_WALK = 1 << 8,
	DMG_WAKEUP_RECHECK = 1 << 9, /* a held page may have lost its last mapping unseen */
	DMG_WAKEUP_DRIVER_IDS = 1 << 10,
	DMG_WAKEUP_GRACE = 1 << 11,
};

/* A range of physical memory with contiguous page metadata, in units of DMG_GROUP_PAGES pages. */
struct dmg_span {
	__u64 first_group;
	__u64 groups;
	__u64 first_index;
};

struct dmg_settings {
	struct dmg_layout layout;
	struct dmg_span spans[DMG_MAX_SPANS + 1]; /* up to an empty one */
	__u64 seed;
	__u64 call_secret;
	__u64 chunk_capacity;
	__u64 space_cost;  /* what one space is charged, in chunks */
	__u32 chunk_batch; /* how many a CPU may leave uncharged for one account */
	__u32 cpus;
	__u32 last_call; /* the highest indexes of map_calls and domains, which serve as masks */
	__u32 last_domain;
	__u32 mode; /* the strongest that the programs can carry out */
	__u32 has_policy_rules;
	__u32 kernel_has_btf;
	__u32 history;
	__u64 tracepoints_preempt; /* a tracepoint's program can be preempted, and is skipped
				      meanwhile */
	__u64 probed;		   /* one bit per hook that runs on kprobes */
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
	/* Beside the kernel's counts, as from earlier programs. */
	__u64 extra_losses[DMG_HOOK_SLOTS];
	struct dmg_probe_counters probes[DMG_PROBE_SLOTS];
	struct dmg_profile_probes profiles[DMG_PROFILE_SLOTS];

	__u64 rescued[DMG_HOOK_SLOTS] __attribute__((aligned(64)));
	__u64 probe_skips[DMG_COUNTED_SLOTS];
};

/* What the daemon and the programs know of the walks. */
struct dmg_walks {
	__u64 number;  /* of the one that runs, or ran last */
	__u64 settled; /* the number of the last that is sure to have seen every CPU mapping */
	__u64 last_unlisted;	   /* the number when a raw PTE last got no slot */
	__u64 lacks_groups;	   /* a new domain of the DMA API does not know its devices */
	__u64 iommu_was_unwatched; /* its hooks were missing at some time, so maps passed uncounted
				    */
	__u64 adopts;		   /* the running one adopts the IOMMU entries that it finds */
	__u64 checks; /* and looks for pages that were freed unseen, among those without a mark */
	__u64 checks_marked; /* or among all, since a free may have been skipped */

	/* Skipped events that a walk has made up for. */
	__u64 mended_copies;
	__u64 mended_maps[DMG_DOMAIN_COUNT];
	__u64 mended_others;
	__u64 mended_cleanups;

	/* Where the running one is in the IOMMU domains, and what it has met. */
	__u64 domain;
	__u64 iova;
	__u64 next_pfn; /* what would continue the last entry */
	__u64 adopts_domain;
	__u64 suspects;
	__u64 setbacks; /* parts of a table that it could not read */
};

#define DMG_DRIVER_MODULES 64
#define DMG_MODULE_TEXT	   56

/* A module that a profile names. */
struct dmg_driver_module {
	__u64 name; /* a hash, or 0 for a free slot */
	__u64 address;
	__u64 changes;	       /* its loads and unloads */
	__u64 changes_handled; /* those after which the daemon has attached the profiles */
	__u64 early_uses;      /* opens of its devices in between */
};

#define DMG_KVM_ROLE_LEVEL 0xf

/* What the daemon has found out about KVM. */
struct dmg_kvm {
	__u64 load_id;
	__u32 mm; /* offsets in struct kvm */
	__u32 roots;
	__u32 link; /* and in struct kvm_mmu_page */
	__u32 role;
	__u32 spt;
	__u32 other_roles;    /* the bits that the VM's usual root does not have in its role */
	__u32 are_vms_listed; /* so one that is met from now on is new */
};

/* An open character device, as listed for the daemon. */
struct dmg_device_file {
	__u64 file;
	__u64 module; /* the hash of its name */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): keeps readers off a busy line */
struct dmg_state {
	/* Read by the hooks, seldom written. */
	__u32 live;
	__u32 doubled;		 /* two instances see each event */
	__u64 daemon;		 /* the daemon's process cookie */
	__u64 denials;		 /* kill entries plus deny entries */
	__u64 graces_of_holders; /* the open graces whose mapping has a holder */
	__u64 late_blocks;
	__u64 late_start_inverted; /* they lie between these two pfns */
	__u64 late_end;
	__u64 reserve_chunks;
	__u64 wakeups;
	__u64 next_miss_check;
	__u64 misses_seen;
	__u64 counters_address;	  /* see lib/per_cpu.h */
	__u64 exact_stacks;	  /* unwind at every map call */
	__u64 frees_were_skipped; /* so every allocation looks for a mark */
	__u64 has_long_lists;	  /* see check/padding.h */
	__u64 imports_unseen;	  /* a driver may hold a dma-buf that no hook saw */
	__u64 device_losses; /* the skipped unmaps and ends of IOMMU domains, as last counted */
	__u64 unmap_losses;  /* the same, and those of kernel aliases */
	struct dmg_walks walks;
	__u64 new_owner_losses_handled;
	__u64 tracing;
	struct dmg_profile_state profiles[DMG_PROFILE_SLOTS];
	__u64 policy_in_force;
	struct dmg_policy policies[2];
	struct dmg_driver_module modules[DMG_DRIVER_MODULES];
	struct dmg_kvm kvm;

	__s64 charged_chunks __attribute__((aligned(64)));
	__u64 lost_calls; /* calls to the core that did not reach it, and would have marked pages */
	__u64 lost_frees; /* those for a free */
	__u64 lost_cleanups; /* the others */
	__u64 lost_results;  /* map calls into unreadable tables whose return was missed */
	__u64 overflowed_at; /* when a map call last found no slot */
	__u64 hops;	     /* forks and moves that a walk cannot follow */
	__u64 incomplete_domains;
	__u8 suspect_regions[DMG_REGION_FLAGS];
	__u64 unwinding_paid_until;
	__u64 traces_dropped;
	__u64 events;
	__u64 excepted;
	__u64 excepted_by_daemon; /* violations that the programs have counted all the same */
	__u64 hits[DMG_POLICY_RULE_SLOTS];
	struct dmg_frame symbolized;   /* the result of DMG_COMMAND_SYMBOLIZE */
	__u64 identified;	       /* the result of DMG_COMMAND_IDENTIFY */
	__u64 sums[DMG_COUNTER_SLOTS]; /* the results of DMG_COMMAND_SUM_COUNTER */

	__u64 kill_window_start;
	__u64 kills_in_window;
	__u64 held_pages;
	__u64 kept_pages;
	__u64 over_limit;
	struct dmg_queued_search searches[DMG_MAX_SEARCHES];
	struct dmg_search searching; /* what the running search is for */

	struct dmg_virtio_iommu virtio_iommu;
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

/* A mapping that only a profile can see dangle, as listed for the daemon. */
struct dmg_dangling {
	struct dmg_mapping mapping;
	struct dmg_actor holder;
	__u32 page_state; /* DMG_PAGE_LIVE if the page has a new owner */
	__u32 profile;	  /* the slot, plus one, of the profile of its table or pool */
};

/* Denies a device to a user whose pages have filled the quarantine. */
struct dmg_deny_entry {
	__u32 uid;
	__u32 device;
};

enum dmg_graces {
	DMG_GRACES_NONE,
	DMG_GRACES_OPEN,
	DMG_GRACES_SETTLED_ONE, /* and more may be overdue */
};

/* What the daemon can ask of the control program. */
enum dmg_command {
	DMG_COMMAND_INTRODUCE,	   /* the caller is the daemon */
	DMG_COMMAND_WATCH_PROGRAM, /* hook, fd of its program */
	DMG_COMMAND_COUNT_LOSSES,  /* hook; returns the events that it missed */
	DMG_COMMAND_EXCLUDE,	   /* first pfn and length of a range that may not be RAM */
	DMG_COMMAND_CALL_CORE,	   /* fails unless the core runs */
	DMG_COMMAND_FLUSH_COUNTS,
	DMG_COMMAND_END_LOST_CALLS, /* returns whether a call with a violation is still in flight */
	DMG_COMMAND_FORGET_NEW_OWNERS,
	DMG_COMMAND_DROP_KILL_ENTRY, /* key, and whether only if its process has ended */
	DMG_COMMAND_DROP_DENY_ENTRIES,
	DMG_COMMAND_IDENTIFY, /* fd of an executable */
	DMG_COMMAND_ABANDON_QUARANTINE,
	DMG_COMMAND_RECYCLE_DRIVER_IDS, /* whether also those of drivers that are still loaded */
	DMG_COMMAND_SETTLE_GRACE,	/* returns an enum dmg_graces */
	DMG_COMMAND_SYMBOLIZE,		/* a return address */

	/* A walk, in this order. bpf/core/search.h explains it. */
	DMG_COMMAND_BEGIN_SEARCH, /* first pfn of a region; returns the enum dmg_walk that it needs
				   */
	DMG_COMMAND_SPARE_CALLS,
	DMG_COMMAND_ADD_GROUP,	 /* fd of an IOMMU group's folder in sysfs */
	DMG_COMMAND_WALK_IOMMU,	 /* returns whether there is more */
	DMG_COMMAND_END_SEARCH,	 /* first pfn of a region, and the enum dmg_walk that was completed
				  */
	DMG_COMMAND_SUM_COUNTER, /* counter */
};

_Static_assert(DMG_COMMAND_FLUSH_COUNTS == 5, "see DMG_EVENT_FORMAT");

#endif
