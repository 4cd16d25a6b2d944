/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Scratch memory for one run of a hook, which also carries its arguments to the core. The BPF stack
 * is too small for it. Each CPU has several slots, because runs nest.
 */
#ifndef DMG_STATE_SCRATCH_H
#define DMG_STATE_SCRATCH_H

#include "state/iommu_tables.h"
#include "state/map_calls.h"
#include "state/spaces.h"
#include "state/suspects.h"

#define SCRATCH_PER_CPU 8
#define GATE_SCRATCH	SCRATCH_PER_CPU /* one more, which no preempted hook can have taken */
#define TRAIL_LENGTH	16

/* One mapping in the mapping table. mappings.h has the layout of `entry`. */
struct slot {
	u64 entry; /* 0 when empty */
	u64 process;
	u32 uid;
	u32 device;
};

/* The mappings of consecutive addresses in one space. */
struct chunk {
	struct slot slots[DMG_CHUNK_PAGES];
	u64 space;
	u64 address;
	u32 account;
	u8 domain;
	u8 is_filtered; /* its slots are counted in detail_filter */
	u16 domain_id;	/* of an IOMMU's */
	u64 token;	/* what each slot has added to its page's word; 0 if they are only detail */
	u64 epoch;	/* device_epoch() when it was made */
	u64 state;	/* identity and users; last, so that it is copied last */
};

/* What a real page table holds for the addresses of one chunk. */
struct run {
	u64 address;
	u64 pfns[DMG_CHUNK_PAGES];
	u32 present; /* one bit per page */
	u32 raw;
};

/* The results of filling the slots of one chunk. */
struct filling {
	u32 added;
	u32 failed;
};

/* A walk over the addresses [start, end) of a space. */
struct cursor {
	u64 next;
	u64 start;
	u64 end;
	u64 source_space; /* the space that has the originals of a copy, or the entries to settle */
	u64 shift;	  /* for mremap: how far the PTEs are about to move */
	u32 huge_is_raw;
	u32 is_walk;   /* the daemon's, as opposed to a hook's */
	u32 ask_table; /* drop a mapping only if its PTE has gone */
	u32 found;
	u64 sought_pfn;
	u64 sought_pages;
	u64 dropped;
};

/* Where the last page checked was mapped. The next page is usually mapped right beside it. */
struct trail {
	u64 spaces[TRAIL_LENGTH];
	u64 addresses[TRAIL_LENGTH];
	u64 length;
};

/* The progress of checking one freed block. */
struct free_context {
	u64 first_pfn;
	u64 order;
	u64 pfn; /* the pages being checked now */
	u64 pages;
	u64 unfinished; /* pages whose mappings only a scan can find */
	u64 uncounted;	/* those of them that the violation does not count yet */
	u64 leaked_in;	/* the domain and the iova of an entry that has no holder to stop */
	u64 leaked_at;
	u64 tokens;   /* the sum for the mappings found so far */
	u32 mapped;   /* this page is still mapped */
	u32 fresh;    /* by a mapping that no alert has named */
	u32 absent;   /* one of its places had no entry */
	u32 saw_flux; /* an mm without its PTE may be forking */
	u32 may_drop;
	u32 mended;
	u32 found;	 /* some page of the block is mapped */
	u32 in_doubt;	 /* or may be */
	u32 calls_asked; /* the map calls in flight have been looked through */
	u32 in_flight;	 /* and one of them maps a page of the block */
	u32 held_before;
	u32 awaits_unmap; /* an entry of the block is in a grace */
	u32 is_user_memory;
	u32 is_described;  /* in scratch->past */
	u32 pool;	   /* the slot, plus one, of the profile whose pool the page goes to */
	u32 keeps_dma;	   /* that pool's pages may stay mapped by the DMA API */
	u32 only_collects; /* put the mappings on the trail, and check nothing */
	u32 only_looks;	   /* the block is held already, so accuse nobody */
};

/* Violations that are never enforced. They are reported only if the call has no other. */
struct minor {
	struct dmg_mapping mapping;
	u64 pages;
	u32 report_only;
};

/* The policy's result for one mapping. The conditions that were met are cached for the next. */
struct policy_match {
	u8 code_met[DMG_MAX_POLICY_RULES]; /* for each policy rule */
	u8 holder_met[DMG_MAX_POLICY_RULES];
	char text[256];
	u64 code_key; /* what code_met is valid for; 0 for nothing */
	u64 holder_key;
	u64 policy;
	u64 function;
	u64 module;
	u64 cgroup;
	u64 fingerprint_seed; /* for the kind and the domain */
	u64 fingerprint;      /* that an alert would have if this frame were guilty */
	u32 saw_module;
	u32 may_be_excepted;
	u32 unused;
	u32 mode;
	u32 counter; /* of the exception, plus one */
	u32 counted;
} __attribute__((aligned(8)));

/* What a hook asks of the core, and which members of struct scratch it has filled in. */
enum operation {
	OPERATION_NONE,

	/* A page goes unmarked or unchecked without these. */
	OPERATION_MAP,		   /* call */
	OPERATION_CHECK_INSERT,	   /* arguments; fills in mapping and result */
	OPERATION_INSERT,	   /* mapping, result, stack */
	OPERATION_TRACK,	   /* origin, cursor */
	OPERATION_ATTACH_DOMAIN,   /* origin.space */
	OPERATION_USE_DOMAIN,	   /* origin.space; its id comes back in result */
	OPERATION_FREE,		   /* free_ctx, stack */
	OPERATION_SCREEN_AND_FREE, /* the same */

	/* These only clean up. */
	OPERATION_MAP_END,	   /* call, result */
	OPERATION_UNMAP,	   /* origin.space, origin.domain, cursor */
	OPERATION_END_SPACE,	   /* the same */
	OPERATION_MAP_ALIAS,	   /* cursor, stack; here since no walk would mend its loss */
	OPERATION_UNMAP_ALIAS,	   /* cursor */
	OPERATION_END_OLD_DOMAIN,  /* origin.space */
	OPERATION_SETTLE_UNMAPPED, /* see aim_settling() */
	OPERATION_SETTLE_OVERDUE,  /* leaves an enum dmg_graces in result */
	OPERATION_UNSEEN_RETURN,   /* arguments, and the hook of the entry in result */
	OPERATION_LOOK_FOR_MISSES,

	/* The daemon's. */
	OPERATION_WALK_CPU, /* origin, cursor */
	OPERATION_REVIEW,   /* origin.space, cursor */
	OPERATION_WALK_IOMMU,
	OPERATION_DESCRIBE_DANGLING, /* origin.space, origin.address */
	OPERATION_ADD_GROUP,	     /* its descriptor in result */
};

INLINE bool drops_mappings(enum operation operation)
{
	return operation == OPERATION_UNMAP || operation == OPERATION_END_SPACE;
}

/* How a map call has ended, in scratch->result. */
enum call_result {
	CALL_SUCCEEDED,
	CALL_FAILED,
	CALL_RESULT_LOST,
};

struct stack_check {
	u64 frames[DMG_FREE_FRAMES];
	u32 prev_owners;
	u32 unused;
};

struct scratch {
	u64 busy;
	u32 index;
	u32 operation;
	u32 stack;
	u32 result;
	u32 can_hold;	   /* the gate can refuse the call, or has held the page */
	u32 refused;	   /* the map call will not happen */
	u32 unproved;	   /* the event comes from a profile that does not enforce */
	u32 call;	   /* the index of a map call */
	u32 calls_pending; /* a call in flight has a violation to report */
	u32 is_late;	   /* the event is past, and `past.freer` is who was running then */
	u32 grace;	   /* the one being settled, or 0 for those that an unmap meets */
	u64 occasions;	   /* of a violation that had a grace: how many it spans, plus one */
	struct dmg_mapping deferred; /* see defer_holder() */
	u64 past_holder;	     /* a holder that was alive at the past event */
	u64 stops_checked_for;	     /* the hash of a stack, and then its result */
	u32 stack_modules;
	u32 maps_unknown;   /* an IOMMU map was skipped, and no walk has made up for it yet */
	u32 copies_unknown; /* a fork or a move was skipped, and no walk has made up for it yet */
	struct dmg_mapping origin;  /* the template for new mappings */
	struct dmg_mapping mapping; /* the one being checked */
	struct map_arguments arguments;
	u64 page_array; /* of vm_insert_pages(), or 0 */
	struct cursor cursor;
	struct run run;
	struct run single; /* for one mapping, while `run` is in use */
	struct run second_look;
	u64 seen_entries[DMG_CHUNK_PAGES];
	struct iommu_table table;
	struct iommu_table walked_table;
	struct map_call spare_call;
	struct past_free past;
	struct free_context free_ctx;
	struct minor minor;
	struct policy_match policy_match;
	struct trail trail;
	struct trail last_trail;
	struct dmg_violation violation;
	struct stack_check stack_check;
	struct filling filling;
	struct chunk blank;
	struct space blank_space;
};

/* bpf_loop takes only stack memory as its context. */
struct loop {
	struct scratch *scratch;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, GATE_SCRATCH + 1);
	__type(key, u32);
	__type(value, struct scratch);
} scratch_slots SEC(".maps");

INLINE void full_barrier(struct scratch *scratch)
{
	atomic_fetch_add(&scratch->busy, 0);
}

INLINE void cursor_set(struct scratch *scratch, u64 start, u64 end)
{
	scratch->cursor = (struct cursor){ .next = start, .start = start, .end = end };
}

INLINE struct scratch *scratch_at(u32 index)
{
	return bpf_map_lookup_elem(&scratch_slots, &index);
}

INLINE struct scratch *reset_scratch(struct scratch *scratch, u32 index)
{
	scratch->index = index;
	scratch->can_hold = false;
	scratch->refused = false;
	scratch->unproved = false;
	scratch->is_late = false;
	scratch->past_holder = 0;
	scratch->occasions = 0;
	scratch->stops_checked_for = 0;
	scratch->violation.pages = 0;
	scratch->minor.pages = 0;
	if (settings.has_policy_rules)
		scratch->policy_match.code_key = scratch->policy_match.holder_key =
			scratch->policy_match.counted = 0;
	return scratch;
}

INLINE struct scratch *take_scratch(void)
{
#pragma nounroll
	for (u32 index = 0; index < SCRATCH_PER_CPU; index++) {
		struct scratch *scratch = scratch_at(index);

		if (scratch && !xchg(&scratch->busy, true))
			return reset_scratch(scratch, index);
	}
	return NULL;
}

/* The gate's requests come with interrupts off, and never nest. */
INLINE struct scratch *gate_scratch(void)
{
	struct scratch *scratch = scratch_at(GATE_SCRATCH);

	return scratch ? reset_scratch(scratch, GATE_SCRATCH) : NULL;
}

INLINE void release_scratch(struct scratch **scratch)
{
	if (*scratch)
		xchg(&(*scratch)->busy, false);
}

/* Declares a scratch slot that is released at the end of the scope. It may be NULL. */
#define SCOPED_SCRATCH(name) \
	struct scratch *name __attribute__((cleanup(release_scratch))) = take_scratch()

#endif
