/* SPDX-License-Identifier: GPL-2.0 */
/* The state of one call to a function that a profile names, from its entry to its return. */
#ifndef DMG_PROFILE_DRIVER_CALL_H
#define DMG_PROFILE_DRIVER_CALL_H

#include "core/call.h"
#include "core/map.h"
#include "profile/rule_code.h"

/* A call is handled in passes over its pages. This is what the current pass does to each. */
enum pass {
	PASS_NONE,
	PASS_LEND,     /* alloc: tag it as handed out by the pool */
	PASS_POOL,     /* free: tag it as pooled, and check it */
	PASS_HOLD,     /* refused free: keep it from the pool */
	PASS_TRACK,    /* map entry: add its mapping, and check it */
	PASS_DISPLACE, /* map return: replace another page's mapping at its address */
	PASS_UNDO,     /* map return: drop its mapping if it was not mapped */
};

/* What the gate must do with one page of a refused free. */
struct holding {
	u64 pfn;
	u64 hole_at;
	u32 adopt; /* put the page in the quarantine */
};

struct call {
	struct machine machine;
	struct source source;
	struct holding holding;
	struct dmg_mapping origin; /* the template for a map's mappings */
	u64 ownership;		   /* the owner tags that an alloc or a free sets */
	u64 path;		   /* by which a process has come to a map, or 0 */
	u64 first_pfn;
	u64 offenders;
	u64 offender; /* index in the call of the page to report; see also `result` */
	u64 offender_pfn;
	u64 repeats; /* pages that were mapped already, and the range of their indices */
	u64 first_repeat;
	u64 last_repeat;
	u64 kept; /* the pages at the start that stay mapped */
	u32 result;
	u32 pass;
	u32 chosen; /* the pages of scratch->run that still need a mapping */
	u32 profile;
	u32 stack;
	u32 scans;
	bool applies;
	bool can_refuse;    /* it comes through the gate, and its profile enforces */
	bool shadowed;	    /* the IOMMU hooks track this table already */
	bool displaces;	    /* one of the addresses has another page's mapping */
	bool checked;	    /* the profiles have been checked for misses */
	bool chunk_existed; /* the one that the pass has come to */
	bool must_hold;
	bool excepts_ordinary; /* the policy lets pages with ordinary mappings pass */
	bool lacks_room;
	bool refused;
};

INLINE u32 profile_flags(const struct call *call)
{
	return profile_state(call->profile)->flags;
}

INLINE u64 variable(const struct call *call, enum dmg_variable which)
{
	return call->machine.variables[which];
}

INLINE u64 space_of_call(const struct call *call)
{
	return (call->profile + 1ULL) << DMG_SPACE_PROFILE_SHIFT |
	       (variable(call, DMG_VAR_SPACE) & ((1ULL << DMG_SPACE_PROFILE_SHIFT) - 1));
}

INLINE bool pass_is_over(const struct call *call)
{
	return call->source.done >= call->source.count;
}

INLINE u64 next_pfn_of(struct call *call)
{
	u64 pfn = next_pfn(&call->source);

	if (call->source.done == 1)
		call->first_pfn = pfn;
	return pfn;
}

INLINE void begin_pass(struct call *call, enum pass pass)
{
	call->pass = pass;
	rewind_source(&call->source);
}

#endif
