/* SPDX-License-Identifier: GPL-2.0 */
/* One call of a function that a profile names, from its entry to its exit. */
#ifndef DMG_PROFILE_DRIVER_CALL_H
#define DMG_PROFILE_DRIVER_CALL_H

#include "core/map_call.h"
#include "profile/rule_code.h"

/* What is being done to each page of the call. */
enum pass {
	PASS_NONE,
	PASS_LEND,
	PASS_POOL,
	PASS_HOLD,
	PASS_TRACK,
	PASS_DISPLACE,
	PASS_UNDO,
};

/* What the gate is to do about one page of a free that cannot go ahead as it is. */
struct holding {
	u64 pfn;
	u64 hole_at;
	u32 adopt;
};

struct call {
	struct machine machine;
	struct source source;
	struct holding holding;
	struct dmg_mapping origin; /* what the records of a map are given */
	u64 ownership;		   /* what the pages of an alloc or a free are given */
	u64 first_pfn;
	u64 offenders;
	u64 offender; /* the first: its place in the call, its frame and its verdict */
	u64 offender_pfn;
	u64 repeats; /* pages that had their record before, from this place in the call to that */
	u64 first_repeat;
	u64 last_repeat;
	u64 kept; /* the pages at the start that stay mapped */
	u32 result;
	u32 pass;
	u32 chosen; /* the pages of work->run that wait for their records */
	u32 profile;
	u32 stack;
	u32 scans;
	bool applies;
	bool gated;
	bool shadowed;	/* the IOMMU hooks keep the records of this table */
	bool displaces; /* an address of a map has the record of another page */
	bool checked;	/* the profiles have been checked for misses */
	bool must_hold;
	bool excepts_ordinary; /* the policy lets pages with ordinary mappings pass */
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
