/* SPDX-License-Identifier: GPL-2.0 */
/* What the BPF programs send to the daemon through the ring buffer. */
#ifndef DMG_EVENTS_H
#define DMG_EVENTS_H

#include "types.h"

/*
 * Identifies the format of the alerts that wait in a pinned monitor: the violation and counts
 * events below, the parts of the pinned metadata that describe them, and DMG_COMMAND_FLUSH_COUNTS.
 * Released monitors carry this number, and every later daemon must read them. A changed format
 * needs a new number, and a conversion from this one.
 */
#define DMG_EVENT_FORMAT 0x361ef77758139d99ULL

/* That of 0.1.0, which is the same without packed events and the newer values of enums. */
#define DMG_EVENT_FORMAT_1 0x361ef77758139d98ULL

#define DMG_FREE_FRAMES 32
#define DMG_MAP_FRAMES	20
#define DMG_FRAME_TEXT	96
#define DMG_CGROUP_TEXT 768
#define DMG_NAME_TEXT	16
#define DMG_MAX_HOLDERS 16
#define DMG_PID_BITS	22

/* A process cookie joins the pid with the start time, so a recycled pid gives another cookie. */
#define DMG_PROCESS_PID(cookie) ((__u32)((cookie) & ((1U << DMG_PID_BITS) - 1)))

enum dmg_event_type {
	DMG_EVENT_WAKEUP,
	DMG_EVENT_VIOLATION,
	DMG_EVENT_COUNTS,
	DMG_EVENT_PACKED,
};

enum dmg_kind {
	DMG_FREE_BEFORE_UNMAP,
	DMG_MAP_AFTER_FREE,
	DMG_KIND_COUNT,
};

enum dmg_domain {
	DMG_DOMAIN_CPU,
	DMG_DOMAIN_IOMMU,
	DMG_DOMAIN_GPU,
	DMG_DOMAIN_KERNEL,
	DMG_DOMAIN_KVM,
	DMG_DOMAIN_COUNT,
};

enum dmg_page_state {
	DMG_PAGE_LIVE,
	DMG_PAGE_FREE,
	DMG_PAGE_TABLE,
	DMG_PAGE_ANONYMOUS,
	DMG_PAGE_QUARANTINED,
	DMG_PAGE_POOLED,
	DMG_PAGE_OTHER_CLIENT,
	DMG_PAGE_OTHER_OWNER,
	DMG_PAGE_PIPE,
	DMG_PAGE_SLAB,
	DMG_PAGE_CACHE,
	DMG_PAGE_STATE_COUNT,
};

enum dmg_response {
	DMG_REPORTED,
	DMG_CONTAINED,
	DMG_BLOCKED,
	DMG_RESPONSE_COUNT,
};

/* Why a holder is, or would be, left alive. */
enum dmg_spared {
	DMG_SPARED_NOBODY,
	DMG_SPARED_PROTECTED,
	DMG_SPARED_NO_PROCESS,
	DMG_SPARED_UNCONFIRMED, /* only in the waiting alerts of version 1 of the pinned state */
	DMG_SPARED_KILL_LIMIT,
	DMG_SPARED_TABLE_FULL,
	DMG_SPARED_COUNT,
};

/* Why a violation is only reported, whatever the mode. */
enum dmg_report_only {
	DMG_STRICT,
	DMG_UNPROVED, /* its profile is untested, and the policy does not opt in */
	DMG_CLOSING,  /* the profile says that nothing uses the table any more */
	DMG_DOUBTFUL, /* the profile has missed events; not even reported */
	DMG_BRIEF,    /* the unmap followed the free at once */
	DMG_STOPPED,  /* the driver stops its device before a process loses a page */
};

enum dmg_context {
	DMG_CONTEXT_TASK,
	DMG_CONTEXT_KERNEL_THREAD,
	DMG_CONTEXT_INTERRUPT,
	DMG_CONTEXT_COUNT,
};

enum dmg_cgroup_cut {
	DMG_CUT_NOTHING,
	DMG_CUT_OUTER, /* only if a cgroup is renamed meanwhile, or in an alert of release 0.1.0 */
	DMG_CUT_INNER,
};

/* A process, as an alert describes it. */
struct dmg_actor {
	__u64 process; /* its cookie, or 0 when there is none */
	__u64 cgroup_id;
	__u32 uid;
	__u16 cgroup_length;
	__u16 cgroup_cut; /* enum dmg_cgroup_cut: which names did not fit */
	char name[DMG_NAME_TEXT];
	char cgroup[DMG_CGROUP_TEXT]; /* names from the leaf up, each ended by NUL */
};

/* One page mapped at one address of one page table. */
struct dmg_mapping {
	__u64 space; /* the mm, IOMMU domain or GPU table; never leaves the daemon */
	__u64 address;
	__u64 pfn;
	__u64 entry;   /* its slot's value when it was read */
	__u64 process; /* cookie of the process that made a device mapping */
	__u64 file;    /* the file that the map call came through; not stored */
	__u32 uid;
	__u32 device;
	__u32 stack;
	__u16 domain;
	__u16 flags;
};

/*
 * A block that was freed under an ordinary mapping. The daemon searches every vma for its holders.
 */
struct dmg_search {
	__u64 pfn;
	__u64 pages;
	__u64 owner; /* the root anon_vma or the address_space; 0 for a driver's page */
	__u64 index;
	__s32 mapcount;
	__u32 contain;
	__u32 free_stack;
};

/* All the pages and holders that one free or one map call has put at risk. */
struct dmg_violation {
	struct dmg_search search;
	struct dmg_mapping mapping; /* the one that the alert names */
	__u64 holder_task;	    /* of a CPU mapping; read before any kill, valid in the hook */
	__u64 pages;
	__u32 free_stack;
	__u32 past_alloc_stack; /* of a page that is mapped after its free */
	__u32 past_free_stack;
	__u32 holder_count;
	__u32 holders[DMG_MAX_HOLDERS];
	__u8 kind;
	__u8 order;
	__u8 page_state;
	__u8 response;
	__u8 confirmed;
	__u8 ordinary; /* an ordinary mapping, not a raw one */
	__u8 spared;
	__u8 killing;
	__u8 located; /* `mapping` has a space and an address */
	__u8 report_only;
	__u8 mode;    /* the policy's mode for this violation */
	__u8 profile; /* the slot, plus one, of the profile whose pool has the page */
	__u32 group;  /* the number, plus one, of the IOMMU group */
};

struct dmg_frame {
	__u64 address;
	char text[DMG_FRAME_TEXT];
};

struct dmg_violation_event {
	__u32 type;
	__u32 context;
	__u64 serial; /* makes the alert's id, so a second read gives the same id */
	__u64 boot_time_ns;
	__u64 occasion; /* the same for all frees that make up one violation */
	__u64 bug;	/* a hash of the kind, the response and the stacks */
	__u64 process;	/* repeats by this process are folded into this alert */
	struct dmg_violation violation;
	struct dmg_actor holder;
	struct dmg_actor actor; /* the task that was running */
	__u32 cpu;
	__u32 free_frames;
	__u32 map_frames;
	__u32 alloc_frames;
	struct dmg_frame free_stack[DMG_FREE_FRAMES]; /* for a map, of the earlier free */
	struct dmg_frame map_stack[DMG_MAP_FRAMES];
	struct dmg_frame alloc_stack[DMG_MAP_FRAMES];
};

/*
 * A violation event that has to wait behind others is packed into a twelfth of the room. It has:
 *
 * - The event's members up to the holder.
 * - A struct dmg_packed_counts, and then each frame of the three stacks as one number.
 * - The holder and, unless that is the same process, the actor. Each ends with its cgroup's names.
 */
#define DMG_PACKED_HEAD	 __builtin_offsetof(struct dmg_violation_event, holder)
#define DMG_PACKED_ACTOR __builtin_offsetof(struct dmg_actor, cgroup)

struct dmg_packed_counts {
	__u32 cpu;
	__u8 frames[3]; /* of the free, the map and the allocation */
	__u8 actors;
};

/*
 * Kernel text lies where the top 16 bits are set, so these hold a hash of the frame's text instead.
 * The daemon can then tell whether the address still means the same.
 */
#define DMG_PACKED_ADDRESS_BITS 48

static inline __attribute__((always_inline, unused)) __u64
dmg_pack_frame(const struct dmg_frame *frame)
{
	__u32 hash = 0;

	for (int i = 0; i < DMG_FRAME_TEXT && frame->text[i]; i++)
		hash = hash * 31 + (__u8)frame->text[i];
	return (frame->address & ((1ULL << DMG_PACKED_ADDRESS_BITS) - 1)) |
	       (__u64)(hash ^ hash >> 16) << DMG_PACKED_ADDRESS_BITS;
}

/* Counts the violations that were folded or rate-limited since the last such event. */
struct dmg_counts_event {
	__u32 type;
	__u32 uid;
	__u64 serial;
	__u64 bug;
	__u64 process;
	__u64 repeats;
	__u64 pages;
	__u64 suppressed;
};

_Static_assert(sizeof(struct dmg_violation_event) == 9392 && sizeof(struct dmg_counts_event) == 56,
	       "see DMG_EVENT_FORMAT");

/* One result of the search for the holders of an ordinary mapping. */
struct dmg_search_hit {
	__u64 address;
	__u8 response;
	__u8 spared;
	struct dmg_actor holder;
};

#endif
