/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The state machine: free.
 *
 * Rule: a page that is freed has no mapping. Its reference count reached zero through a full
 * barrier, and a tail without one gets its tag through a full barrier, before the word is read.
 */
#ifndef DMG_CORE_FREE_H
#define DMG_CORE_FREE_H

#include "core/pending_map.h"
#include "respond/ordinary.h"

/* The whole cost of an ordinary free: one word to read, and none to write. */
INLINE bool page_is_plain(u64 pfn)
{
	struct word_group *group = boot_group(pfn);

	return group && (READ_ONCE(group->words[index_below(pfn, DMG_GROUP_PAGES)]) &
			 ~WORD_OWNER) == TAG_FREED;
}

struct screening {
	u64 pfn;
	u64 pages;
	u64 suspect;
};

VERIFIED_ALONE int screen_group(struct screening *screening, u32 round)
{
	if (!screening)
		return 0;

	u64 pfn = screening->pfn + round * DMG_GROUP_PAGES;
	u64 pages = screening->pages;
	struct word_group *group = word_group(pfn);
	u64 seen = 0;

	if (!group) {
		welcome_late_page(pfn);
		group = word_group(pfn);
		if (!group)
			return 0;
	}
	if (pages >= DMG_GROUP_PAGES) {
#pragma unroll
		for (int i = 0; i < DMG_GROUP_PAGES; i++)
			seen |= READ_ONCE(group->words[i]) ^ TAG_FREED;
	} else {
		for (u32 i = 0; i < DMG_GROUP_PAGES / 2 && i < pages; i++)
			seen |= READ_ONCE(group->words[index_below(pfn + i, DMG_GROUP_PAGES)]) ^
				TAG_FREED;
	}
	if (!(seen & ~WORD_OWNER))
		return 0;
	for (u32 i = 0; i < DMG_GROUP_PAGES && i < pages; i++) {
		u64 *word = &group->words[index_below(pfn + i, DMG_GROUP_PAGES)];

		if (READ_ONCE(*word) & TAG_LIVE_TAIL)
			ordered_clear(word, TAG_LIVE_TAIL);

		u64 old = ordered_or(word, TAG_FREED);

		screening->suspect |= old & (WORD_MAPPED | WORD_HELD);
		if (old & WORD_TENURE)
			screening->suspect |= !end_tenure(pfn + i, old, false, 0);
	}
	return 0;
}

static long screen_callback(u32 round, struct screening *screening)
{
	screen_group(screening, round);
	return LOOP_ON;
}

/* Tags the block as freed. Returns whether any of its pages needs a judgement. */
VERIFIED_ALONE int screen_block(u64 pfn, u32 order)
{
	struct screening screening = { .pfn = pfn, .pages = 1ULL << order };

	screen_group(&screening, 0);
	if (screening.pages > DMG_GROUP_PAGES) {
		screening.pfn += DMG_GROUP_PAGES;
		bpf_loop(screening.pages / DMG_GROUP_PAGES - 1, screen_callback, &screening, 0);
	}
	return screening.suspect != 0;
}

static long find_mapped_tail(u32 round, u64 *head)
{
	return page_raw_mapcount(*head + (round + 1) * PAGE_STRUCT_SIZE) >= 0 ? LOOP_STOP : LOOP_ON;
}

/* Ordinary mappings need no record, since the kernel counts them. */
VERIFIED_ALONE int kernel_counts_a_mapping(u64 pfn, u32 order)
{
	u64 page = page_of(pfn);

	if (page_raw_mapcount(page) >= 0)
		return true;
	if (!order || !page_is_compound_head(page))
		return false;
	if (compound_mapcount(page) > 0)
		return true;
	if (!tails_count_mappings())
		return false;

	u64 tails = (1ULL << order) - 1;
	u64 last = bpf_loop(tails, find_mapped_tail, &page, 0);

	return page_raw_mapcount(page + last * PAGE_STRUCT_SIZE) >= 0;
}

INLINE void extend_trail(struct trail *trail, u64 space, u64 address)
{
	u64 length = opaque(trail->length);

	if (length >= TRAIL_LENGTH)
		return;
	trail->spaces[length] = space;
	trail->addresses[length] = address;
	trail->length++;
}

/* Counts a violation that is never enforced on. */
INLINE int note_minor(struct work *work, enum dmg_lenience lenience)
{
	if (!work->minor.pages++) {
		work->minor.mapping = work->record;
		work->minor.lenience = lenience;
	}
	return 0;
}

/*
 * Records are met in any order, but the finding names the lowest page of its block. It also names
 * the same one of several holders each time, or the next page's free would not fold into it.
 */
INLINE bool comes_first(const struct work *work)
{
	const struct dmg_mapping *named = &work->finding.mapping;

	if (work->record.pfn == named->pfn)
		return work->record.domain == named->domain && work->record.space < named->space;
	return work->record.pfn < named->pfn &&
	       named->pfn - work->judgement.first_pfn < 1ULL << work->judgement.order;
}

/* Judges the record at the address, if it is one of the page that is being freed. */
VERIFIED_ALONE int judge_record(struct work *work, u64 space, u64 address)
{
	if (!work || !record_get(space, address, &work->record) ||
	    work->record.pfn - work->judgement.pfn >= work->judgement.pages)
		return 0;

	struct judgement *judgement = &work->judgement;

	judgement->tokens += record_token(chunk_key(space, address));
	extend_trail(&work->trail, space, address);
	if (judgement->surveying || (judgement->keeps_dma && is_dma_api_mapping(&work->record)))
		return 0;

	enum dmg_lenience lenience = record_lenience(&work->record);

	if (lenience == DMG_UNPROVED)
		return record_flag(&work->record, 0, RECORD_REPORTED) && note_minor(work, lenience);
	if (lenience == DMG_DOUBTFUL && judgement->held_before)
		return 0;
	full_barrier(work);

	/* The entry of a closing table, or of a profile in doubt, is as good as gone. */
	int evidence = lenience ? ENTRY_REPLACED : table_evidence(&work->record);

	if (evidence == ENTRY_IN_FLUX) {
		judgement->hold = true;
		count_loss(DMG_COUNT_UNDECIDED);
		return 0;
	}
	if (evidence < ENTRY_IN_FLUX) {
		/* Copy-on-write has no hook, since every fork would pay for it. It is no drift. */
		if (!record_retract_inline(&work->record))
			judgement->hold |= !lenience;
		else if (lenience == DMG_CLOSING)
			note_minor(work, lenience);
		else if (evidence == ENTRY_GONE)
			count_drift(1);
		return 0;
	}
	if (work->record.flags & RECORD_REPORTED || mapping_is_deserted(&work->record)) {
		judgement->mapped |= !(work->record.flags & RECORD_WAIVED);
		return 0;
	}
	rule_on_free(work, true);
	judgement->mapped |= !is_waived(work);
	/* What cannot be acted on here is left for the allocator's free to find again. */
	if ((!work->unproved && !record_flag(&work->record, 0, ruled_flags(work))) ||
	    take_exception(work))
		return 0;
	if (!judgement->fresh && work->finding.pages)
		work->finding.pages++;
	judgement->fresh = true;
	finding_open(work, &work->record, DMG_FREE_BEFORE_UNMAP,
		     work->can_hold && !is_waived(work));
	if (comes_first(work) && ruled_mode(work) == work->finding.mode)
		work->finding.mapping = work->record;
	return finding_add_holder(work, evidence == ENTRY_THERE);
}

INLINE void judge_chunk(struct work *work, const struct chunk *chunk)
{
	for (u32 i = 0; chunk && i < DMG_CHUNK_PAGES; i++) {
		u64 entry = READ_ONCE(chunk->slots[i].entry);

		if (entry && entry_pfn(entry) - work->judgement.pfn < work->judgement.pages)
			judge_record(work, chunk->space, chunk->address + ((u64)i << PAGE_SHIFT));
	}
}

static long judge_by_scan(void *map, u64 *key, struct chunk *chunk, struct loop *loop)
{
	judge_chunk(loop->work, chunk);
	return LOOP_ON;
}

VERIFIED_ALONE int judge_by_key(struct work *work, u32 table, u64 key)
{
	if (work)
		judge_chunk(work, chunk_by_key(table, key));
	return 0;
}

VERIFIED_ALONE int judge_by_trail(struct work *work)
{
	for (u32 i = 0; work && i < TRAIL_LENGTH && i < work->last_trail.length; i++) {
		u64 space = work->last_trail.spaces[i];

		judge_record(work, space, work->last_trail.addresses[i] + PAGE_SIZE);
		judge_record(work, space, work->last_trail.addresses[i] - PAGE_SIZE);
	}
	return 0;
}

/* Finds the records of the page by the cheap ways. The tokens tell whether that was all of them. */
INLINE bool judge_records(struct work *work, u64 word)
{
	work->last_trail = work->trail;
	work->trail.length = 0;
	work->judgement.tokens = 0;
	if (word_has_one_record(word)) {
		judge_by_key(work, MAIN_TABLE, word >> WORD_KEY_SHIFT);
		judge_by_key(work, RESERVE_TABLE, word >> WORD_KEY_SHIFT);
	}
	/* The count is short, so that five records look like one, with a key that leads nowhere. */
	if (!work->judgement.tokens)
		judge_by_trail(work);

	u64 rest = (word & WORD_RECORDS) - work->judgement.tokens;

	if (work->judgement.tokens && word_has_one_record(rest))
		judge_by_key(work, MAIN_TABLE, rest >> WORD_KEY_SHIFT);
	return work->judgement.tokens == (word & WORD_RECORDS);
}

/* One scan of the table serves the whole block. */
VERIFIED_ALONE int judge_rest_of_block(struct work *work)
{
	if (!work)
		return 0;

	struct judgement *judgement = &work->judgement;
	u64 word = word_read(judgement->first_pfn);
	u64 pages_before = work->finding.pages;
	struct loop loop = { work };

	judgement->pfn = judgement->first_pfn;
	judgement->pages = 1ULL << judgement->order;
	judgement->tokens = 0;
	judgement->mapped = false;
	judgement->fresh = false;
	work->trail.length = 0;
	for_each_element(&chunks, judge_by_scan, &loop);
	for_each_element(&reserve_chunks, judge_by_scan, &loop);

	judgement->hold |= judgement->mapped;
	if (judgement->fresh)
		work->finding.pages = pages_before + judgement->uncounted;
	if (judgement->mapped && !work->unproved && judgement->tokens == (word & WORD_RECORDS))
		word_replace(judgement->first_pfn, word, word | WORD_ALL_REPORTED);
	return 0;
}

VERIFIED_ALONE int judge_page(struct work *work, u64 pfn)
{
	u64 word = word_read(pfn);

	if (!work)
		return 0;

	struct judgement *judgement = &work->judgement;

	judgement->pfn = pfn;
	judgement->pages = 1;
	judgement->mapped = false;
	judgement->fresh = false;
	judgement->held_before |= (word & WORD_HELD) != 0;
	if (settings.history && word & WORD_TENURE && !judgement->pool)
		end_tenure(pfn, word, true, work->stack);

	if (!(word & WORD_MAPPED))
		return 0;

	/* A call that ends before it sees the warning has made its records by the second look. */
	if (word & WORD_PENDING)
		warn_claims(work);
	word = word_add(pfn, 0);
	if (word & WORD_PENDING)
		judgement->hold = true;
	if (!(word & WORD_RECORDS))
		return 0;
	if (word & WORD_ALL_REPORTED) {
		judgement->hold = true;
		return 0;
	}
	if (!judge_records(work, word)) {
		judgement->unfinished++;
		judgement->uncounted += !judgement->fresh;
	} else if (judgement->mapped && !work->unproved) {
		word_replace(pfn, word, word | WORD_ALL_REPORTED);
	}
	judgement->hold |= judgement->mapped;
	return 0;
}

static long judge_callback(u32 round, struct loop *loop)
{
	judge_page(loop->work, loop->work->judgement.first_pfn + round);
	return LOOP_ON;
}

INLINE void prepare_free(struct work *work, void *ctx, u64 pfn, u32 order)
{
	work->judgement = (struct judgement){ .first_pfn = pfn, .order = order };
	work->stack = remember_stack(ctx, true);
}

/* Once each page of work->judgement is judged. Only the gate can carry out the answer. */
INLINE enum dmg_answer answer_for_block(struct work *work)
{
	if (work->judgement.unfinished)
		judge_rest_of_block(work);
	if (work->judgement.held_before)
		return DMG_ANSWER_NO;
	if (kernel_counts_a_mapping(work->judgement.first_pfn, work->judgement.order))
		return DMG_ANSWER_KEEP;
	return work->judgement.hold ? DMG_ANSWER_HOLD : DMG_ANSWER_YES;
}

INLINE void open_minor_finding(struct work *work)
{
	work->record = work->minor.mapping;
	rule_on_free(work, true);
	if (take_exception(work))
		return;
	finding_open(work, &work->record, DMG_FREE_BEFORE_UNMAP, false);
	finding_excuse(&work->finding, work->minor.lenience);
	work->finding.pages = work->minor.pages;
	if (work->minor.lenience != DMG_CLOSING)
		finding_add_holder(work, false);
}

/* Completes the finding of a free, or for want of one makes it from the minor violations. */
VERIFIED_ALONE int conclude_free(struct work *work)
{
	if (!work)
		return 0;
	if (!work->finding.pages && work->minor.pages)
		open_minor_finding(work);
	work->finding.order = work->judgement.order;
	work->finding.profile = work->judgement.pool;
	work->finding.free_stack = work->stack;
	return 0;
}

/* Free, for a block that screening found suspect. */
INLINE enum dmg_answer core_free(struct work *work)
{
	struct loop loop = { work };

	doubt_records_after_misses();
	bpf_loop(1U << work->judgement.order, judge_callback, &loop, 0);

	enum dmg_answer answer = answer_for_block(work);

	if (answer == DMG_ANSWER_KEEP &&
	    judge_ordinary_mapping(work, work->judgement.first_pfn, work->judgement.order) &&
	    !work->judgement.hold)
		answer = DMG_ANSWER_YES;
	conclude_free(work);
	return answer;
}

INLINE bool block_is_suspect(u64 pfn, u32 order)
{
	return screen_block(pfn, order) || kernel_counts_a_mapping(pfn, order);
}

#endif
