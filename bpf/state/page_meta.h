/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One atomic word per page of RAM holds its tags and its MapCount:
 *
 *   63          28 27     26 25     18 17    7 6       4    3        2     1   0
 *   | sum of keys | records | pending | owner | tenure | held | reported | tag |
 *
 * A record adds one to the count and the key of its chunk to the sum, in a single addition; the
 * count may carry into the sum. For a page that is mapped once the sum leads straight to the
 * record. owners.h explains the owner and the tenure.
 */
#ifndef DMG_STATE_PAGE_META_H
#define DMG_STATE_PAGE_META_H

#include "lib/globals.h"

enum page_tag {
	TAG_UNKNOWN,   /* not freed since the monitor started */
	TAG_FREED,     /* stays when the page is allocated with a reference count of its own */
	TAG_LIVE_TAIL, /* allocated as the tail of a non-compound block */
	TAG_FOREIGN,   /* no allocator owns it */
};

#define WORD_TAG	  3ULL
#define WORD_ALL_REPORTED (1ULL << 2)
#define WORD_HELD	  (1ULL << 3)
#define WORD_TENURE_SHIFT 4
#define WORD_TENURE	  (7ULL << WORD_TENURE_SHIFT)
#define WORD_OWNER_SHIFT  7
#define WORD_OWNER	  (0x7ffULL << WORD_OWNER_SHIFT)
#define WORD_OWNERSHIP	  (WORD_OWNER | WORD_TENURE)
#define WORD_PENDING_ONE  (1ULL << 18)
#define WORD_RECORD_ONE	  (1ULL << 26)
#define WORD_KEY_SHIFT	  28
#define WORD_RECORDS	  (~(WORD_RECORD_ONE - 1))
#define WORD_PENDING	  (WORD_RECORD_ONE - WORD_PENDING_ONE)
#define WORD_MAPPED	  (~(WORD_PENDING_ONE - 1))

/* With the hash table's header, a block just fills a page. */
#define LATE_BLOCK_GROUPS 63

struct word_group {
	u64 words[DMG_GROUP_PAGES];
};

struct late_block {
	struct word_group groups[LATE_BLOCK_GROUPS];
};

/* The RAM that was there at start. The daemon sets the size. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, u32);
	__type(value, struct word_group);
} page_words SEC(".maps");

/* Memory that is plugged in later. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, u64);
	__type(value, struct late_block);
} late_words SEC(".maps");

static const struct late_block empty_late_block;

/* The spans are constants, so the verifier removes the tests for those that are not in use. */
INLINE struct word_group *boot_group(u64 pfn)
{
	u64 group = pfn / DMG_GROUP_PAGES;
	u32 index;

#pragma unroll
	for (int i = 0; i < DMG_MAX_SPANS; i++) {
		const volatile struct dmg_span *span = &settings.spans[i];
		u64 groups = span->groups;

		if (!groups)
			return NULL;

		u64 offset = group - span->first_group;

		if (offset < groups) {
			index = span->first_index + offset;
			goto found;
		}
	}
	return NULL;
found:
	return bpf_map_lookup_elem(&page_words, &index);
}

INLINE struct word_group *word_group(u64 pfn)
{
	struct word_group *group = boot_group(pfn);

	if (group || !READ_ONCE(state.late_blocks))
		return group;

	u64 key = pfn / DMG_GROUP_PAGES / LATE_BLOCK_GROUPS;
	struct late_block *block = bpf_map_lookup_elem(&late_words, &key);
	u64 offset = opaque(pfn / DMG_GROUP_PAGES % LATE_BLOCK_GROUPS * sizeof(struct word_group));

	if (!block || offset > sizeof(*block) - sizeof(struct word_group))
		return NULL;
	/* The verifier wants to see that the atomics are aligned. */
	return (void *)block + (opaque(offset) & ~7ULL);
}

INLINE u64 *page_word(u64 pfn)
{
	struct word_group *group = word_group(pfn);

	return group ? &group->words[index_below(pfn, DMG_GROUP_PAGES)] : NULL;
}

/* A frame that is not RAM reads as foreign. */
VERIFIED_ALONE u64 word_read(u64 pfn)
{
	u64 *word = page_word(pfn);

	return word ? READ_ONCE(*word) : TAG_FOREIGN;
}

/* Each change is a full barrier, and returns the word as it was. */
VERIFIED_ALONE u64 word_add(u64 pfn, u64 amount)
{
	u64 *word = page_word(pfn);

	return word ? ordered_add(word, amount) : TAG_FOREIGN;
}

VERIFIED_ALONE u64 word_change(u64 pfn, u64 clear, u64 set)
{
	u64 *word = page_word(pfn);

	if (!word)
		return TAG_FOREIGN;
	if (READ_ONCE(*word) & clear)
		ordered_clear(word, clear);
	return ordered_or(word, set);
}

VERIFIED_ALONE int word_replace(u64 pfn, u64 expected, u64 value)
{
	u64 *word = page_word(pfn);

	return word && replace(word, expected, value);
}

INLINE u64 word_set_tag(u64 pfn, enum page_tag tag)
{
	return word_change(pfn, WORD_TAG & ~tag, tag);
}

INLINE bool word_is_foreign(u64 word)
{
	return (word & WORD_TAG) == TAG_FOREIGN;
}

INLINE u64 record_token(u64 chunk_key)
{
	return chunk_key << WORD_KEY_SHIFT | WORD_RECORD_ONE;
}

INLINE bool word_has_one_record(u64 word)
{
	return (word & WORD_RECORDS) == record_token(word >> WORD_KEY_SHIFT);
}

VERIFIED_ALONE int welcome_late_page(u64 pfn)
{
	u64 key = pfn / DMG_GROUP_PAGES / LATE_BLOCK_GROUPS;

	if (word_group(pfn) || pfn >> DMG_PFN_BITS)
		return 0;

	int error = insert_element(&late_words, &key, &empty_late_block);

	if (!error)
		ordered_add(&state.late_blocks, 1);
	else if (error != -EEXIST)
		count_loss(DMG_COUNT_TABLE_FULL);
	return 0;
}

static long find_late_block(void *map, u64 *key, struct late_block *block, u64 *range)
{
	u64 first = *key * LATE_BLOCK_GROUPS * DMG_GROUP_PAGES;

	if (first >= range[1] || first + LATE_BLOCK_GROUPS * DMG_GROUP_PAGES <= range[0])
		return LOOP_ON;
	range[2] = true;
	return LOOP_STOP;
}

VERIFIED_ALONE int opaque_range(u64 (*range)[3])
{
	return range && (*range)[2];
}

/* Lets a device's registers or memory pass without a look at each page. */
VERIFIED_ALONE int range_may_hold_ram(u64 pfn, u64 pages)
{
	u64 range[3] = { pfn, pfn + pages, false };

	if (pages == 1)
		return !word_is_foreign(word_read(pfn));

	for (int i = 0; i < DMG_MAX_SPANS; i++) {
		u64 first = settings.spans[i].first_group * DMG_GROUP_PAGES;

		if (pfn < first + settings.spans[i].groups * DMG_GROUP_PAGES && pfn + pages > first)
			return true;
	}
	if (!READ_ONCE(state.late_blocks))
		return false;
	if (pages < READ_ONCE(state.late_blocks))
		return true;
	opaque_range(&range);
	for_each_element(&late_words, find_late_block, range);
	return opaque_range(&range);
}

#endif
