/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The state machine: a map call from entry to exit.
 *
 * Rule: a call marks its pages pending, then checks them. A free publishes itself, then looks for
 * marks. Each step is a full barrier, so one of the two sees the other. At exit the records are
 * made before the marks are removed, so a page is never without both.
 */
#ifndef DMG_CORE_PENDING_MAP_H
#define DMG_CORE_PENDING_MAP_H

#include "core/track.h"
#include "gate.h"
#include "check/padding.h"
#include "respond/report.h"

#define CLAIM_LIFETIME_NS (30 * NS_PER_SECOND)

/* Calls nest in a task through interrupts and reclaim, but never on one address. */
struct claim_key {
	u64 task;
	u64 space;
	u64 address;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 512);
	__type(key, struct claim_key);
	__type(value, struct claim);
} claims SEC(".maps");

INLINE struct claim_key own_claim_key(u64 space, u64 address)
{
	return (struct claim_key){ (u64)current_task(), space, address };
}

INLINE struct claim *own_claim(u64 space, u64 address)
{
	struct claim_key key = own_claim_key(space, address);

	return bpf_map_lookup_elem(&claims, &key);
}

struct claim_loop {
	struct claim *claim;
};

VERIFIED_ALONE int claim_next_page(struct claim *claim)
{
	if (!claim)
		return 0;

	u64 pfn = claim->mapping.pfn + claim->checked++;
	u64 word = word_add(pfn, WORD_PENDING_ONE);

	if (verdict_refuses(claim->offender_verdict) || word_is_foreign(word) ||
	    is_padding(claim, pfn))
		return 0;

	u32 verdict = map_verdict(pfn, word, &claim->mapping);

	if (verdict_refuses(verdict) || (verdict && !claim->offender)) {
		claim->offender = pfn + 1;
		claim->offender_verdict = verdict;
	}
	return 0;
}

static long claim_callback(u32 round, struct claim_loop *loop)
{
	claim_next_page(loop->claim);
	return LOOP_ON;
}

INLINE void claim_more_pages(struct claim *claim, u64 most)
{
	struct claim_loop loop = { claim };

	bpf_loop(min_u64(claim->pages - claim->checked, most), claim_callback, &loop, 0);
}

/* A word that appeared during the call, with memory that was plugged in, carries no mark. */
static long unmark_callback(u32 round, u64 *first_pfn)
{
	if (word_read(*first_pfn + round) & WORD_MAPPED)
		word_add(*first_pfn + round, -WORD_PENDING_ONE);
	return LOOP_ON;
}

/* Ends the claim. Returns the frame, plus one, of a page that was freed while it stood. */
VERIFIED_ALONE u64 claim_close(u64 task, u64 space, u64 address)
{
	struct claim_key key = { task, space, address };
	struct claim *claim = bpf_map_lookup_elem(&claims, &key);

	if (!claim)
		return 0;

	u64 first_pfn = claim->mapping.pfn;

	bpf_loop(exchange(&claim->checked, 0), unmark_callback, &first_pfn, 0);

	u64 freed = READ_ONCE(claim->freed);

	bpf_map_delete_elem(&claims, &key);
	return freed;
}

/* Publishes a claim for the request, with no page checked yet. Fails if none is needed. */
VERIFIED_ALONE int claim_open(const struct dmg_mapping *request, u64 pages, u32 function)
{
	if (!request)
		return false;

	struct claim_key key = own_claim_key(request->space, request->address);
	struct claim *outer = bpf_map_lookup_elem(&claims, &key);

	if (outer && function == DMG_MAP_REMAP_INNER && outer->function == DMG_MAP_REMAP)
		return false;
	/* Any other claim under this key belongs to a call whose exit was missed. */
	if (outer)
		claim_close(key.task, key.space, key.address);

	struct claim claim = {
		.mapping = *request,
		.pages = min_u64(pages, MAX_LOOPS),
		.opened_at = bpf_ktime_get_boot_ns(),
		.function = function,
	};

	if (function == DMG_MAP_IOMMU && pages > 1)
		leave_out_padding(&claim);
	if (pages > MAX_LOOPS)
		count_loss(DMG_COUNT_TABLE_FULL);
	if (!bpf_map_update_elem(&claims, &key, &claim, BPF_ANY))
		return true;
	count_loss(DMG_COUNT_TABLE_FULL);
	return false;
}

/* Exit of a map call: what it really installed gets records, and is reported if it offends. */
INLINE void core_settle(struct work *work)
{
	u64 space = work->map_call.space;
	u64 address = work->map_call.address;
	struct claim *claim = own_claim(space, address);

	if (!claim)
		return;
	if (work->map_call.failed) {
		claim_close((u64)current_task(), space, address);
		return;
	}
	work->claim = *claim;
	work->origin = claim->mapping;
	work->origin.stack = work->stack;
	cursor_set(work, address, address + (claim->pages << PAGE_SHIFT));
	work->cursor.settling = true;
	work->cursor.huge_is_raw = true;
	note_new_mapping(space);
	core_track(work);

	u64 freed = claim_close((u64)current_task(), space, address);

	if (freed) {
		work->can_hold = (freed & FREED_BUT_HELD) != 0;
		freed &= ~FREED_BUT_HELD;
		audit_record(work, space,
			     address + ((freed - 1 - work->claim.mapping.pfn) << PAGE_SHIFT),
			     freed - 1, DMG_PAGE_FREE);
	}
}

static long warn_claim(void *map, struct claim_key *key, struct claim *claim, struct loop *loop)
{
	struct judgement *judgement = &loop->work->judgement;

	if (judgement->pfn - claim->mapping.pfn < claim->pages &&
	    !is_padding(claim, judgement->pfn)) {
		replace(&claim->freed, 0,
			(judgement->pfn + 1) | (loop->work->can_hold ? FREED_BUT_HELD : 0));
		judgement->hold = true;
	}
	return LOOP_ON;
}

/* Tells the calls that are mapping the page under judgement that it is being freed. */
VERIFIED_ALONE int warn_claims(struct work *work)
{
	struct loop loop = { work };

	if (work)
		for_each_element(&claims, warn_claim, &loop);
	return 0;
}

static long expire_claim(void *map, struct claim_key *key, struct claim *claim, void *unused)
{
	if (claim->opened_at + CLAIM_LIFETIME_NS < bpf_ktime_get_boot_ns())
		claim_close(key->task, key->space, key->address);
	return LOOP_ON;
}

/* Removes the claims of calls whose exit was missed. */
INLINE void expire_claims(void)
{
	for_each_element(&claims, expire_claim, NULL);
}

#endif
