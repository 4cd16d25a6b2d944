/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Scratch memory for one run of a hook, which also carries its arguments to the core. The BPF stack
 * is too small for it. Each CPU has several slots, because runs nest.
 */
#ifndef DMG_STATE_SCRATCH_H
#define DMG_STATE_SCRATCH_H

#include "lib/globals.h"

#define SCRATCH_PER_CPU 8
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
	u32 domain;
	u64 generation;
	u64 state; /* identity and users; last, so that it is copied last */
};

#define FREED_BUT_HELD (1ULL << 63)

/* A map call between its entry and its return. */
struct pending_map {
	struct dmg_mapping mapping; /* of the first page */
	u64 pages;
	u64 checked; /* the pages that are marked pending */
	u64 opened_at;
	u64 padding_start; /* pfns that the call maps as padding; see check/padding.h */
	u64 padding_pages;
	u64 offender; /* pfn plus one of the first page that must not be mapped */
	u32 offender_result;
	u32 function;
	u64 freed; /* pfn plus one of a page freed during the call, maybe with FREED_BUT_HELD */
};

INLINE bool is_padding(const struct pending_map *pending, u64 pfn)
{
	return pfn - pending->padding_start < pending->padding_pages;
}

/* What a real page table holds for the addresses of one chunk. */
struct run {
	u64 address;
	u64 pfns[DMG_CHUNK_PAGES];
	u32 present; /* one bit per page */
	u32 raw;
};

/* A walk over the addresses [start, end) of a space. */
struct cursor {
	u64 next;
	u64 start;
	u64 end;
	u64 source_space; /* for fork and mremap: the space that has the original mappings */
	u64 source_offset;
	u32 huge_is_raw;
	u32 committing; /* track only the pages of scratch->pending */
	u32 ask_table;	/* drop a mapping only if its PTE has gone */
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
	u64 tokens;	/* the sum for the mappings found so far */
	u32 mapped;	/* this page is still mapped */
	u32 fresh;	/* by a mapping that no alert has named */
	u32 hold;	/* some page of the block is mapped, or about to be */
	u32 held_before;
	u32 pool;	   /* the slot, plus one, of the profile whose pool the page goes to */
	u32 keeps_dma;	   /* that pool's pages may stay mapped by the DMA API */
	u32 only_collects; /* put the mappings on the trail, and check nothing */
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
	u32 saw_module;
	u32 mode;
	u32 counter; /* of the exception, plus one */
	u32 counted;
} __attribute__((aligned(8)));

/* What a hook asks of the core, and which members of struct scratch it has filled in. */
enum operation {
	OPERATION_NONE,
	OPERATION_MAP_BEGIN,  /* map_call */
	OPERATION_MAP_COMMIT, /* map_call, stack */
	OPERATION_INSERT,     /* mapping, result, stack */
	OPERATION_TRACK,      /* origin, cursor */
	OPERATION_UNMAP,      /* origin.space, origin.domain, cursor */
	OPERATION_END_SPACE,  /* the same */
	OPERATION_FREE,	      /* free_ctx, stack */
	OPERATION_REVIEW,     /* origin.space, cursor */
	OPERATION_LOOK_FOR_MISSES,
};

INLINE bool drops_mappings(enum operation operation)
{
	return operation == OPERATION_UNMAP || operation == OPERATION_END_SPACE;
}

struct map_call {
	u32 function;
	u32 failed;
	u64 target; /* the vma or the IOMMU domain */
	u64 space;
	u64 address;
	u64 pfn;
	u64 pages;
	u64 sample; /* if not 0, the stack address to give to learn_stack() */
};

struct scratch {
	u64 busy;
	u32 index;
	u32 operation;
	u32 stack;
	u32 result;
	u32 can_hold; /* the gate can refuse the call, or has held the page */
	u32 refused;  /* the map call will not happen */
	u32 unproved; /* the event comes from a profile that does not enforce */
	struct map_call map_call;
	struct dmg_mapping origin;  /* the template for new mappings */
	struct dmg_mapping mapping; /* the one being checked */
	struct cursor cursor;
	struct run run;
	u64 seen_entries[DMG_CHUNK_PAGES];
	struct pending_map pending;
	struct free_context free_ctx;
	struct minor minor;
	struct policy_match policy_match;
	struct trail trail;
	struct trail last_trail;
	struct dmg_violation violation;
	struct chunk blank;
};

/* bpf_loop takes only stack memory as its context. */
struct loop {
	struct scratch *scratch;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, SCRATCH_PER_CPU);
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

INLINE struct scratch *take_scratch(void)
{
#pragma nounroll
	for (u32 index = 0; index < SCRATCH_PER_CPU; index++) {
		struct scratch *scratch = scratch_at(index);

		if (!scratch || xchg(&scratch->busy, true))
			continue;
		scratch->index = index;
		scratch->can_hold = false;
		scratch->refused = false;
		scratch->unproved = false;
		scratch->violation.pages = 0;
		scratch->minor.pages = 0;
		if (settings.has_policy_rules)
			scratch->policy_match.code_key = scratch->policy_match.holder_key =
				scratch->policy_match.counted = 0;
		return scratch;
	}
	count_loss(DMG_COUNT_TABLE_FULL);
	return NULL;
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
