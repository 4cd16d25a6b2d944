/* SPDX-License-Identifier: GPL-2.0 */
/* Walks a scatterlist. */
#ifndef DMG_LIB_SCATTERLIST_H
#define DMG_LIB_SCATTERLIST_H

#include "lib/kernel.h"

#define SG_CHAIN      1ULL
#define SG_END	      2ULL
#define SG_LINK_FLAGS 3ULL

/* Returns the segment at the cursor and its first pfn. After the last segment the cursor is 0. */
INLINE struct scatterlist *next_segment(u64 *cursor, u64 *pfn)
{
	struct scatterlist *segment = (struct scatterlist *)*cursor;
	u64 link = BPF_CORE_READ(segment, page_link);

	if (link & SG_CHAIN) {
		segment = (struct scatterlist *)(link & ~SG_LINK_FLAGS);
		link = BPF_CORE_READ(segment, page_link);
	}
	*cursor =
		link & SG_END || !link ? 0 : (u64)segment + bpf_core_type_size(struct scatterlist);
	*pfn = pfn_of(link & ~SG_LINK_FLAGS) + (BPF_CORE_READ(segment, offset) >> PAGE_SHIFT);
	return segment;
}

struct page_walk {
	u64 segments;
	u64 pfn;
	u64 left; /* pages left in this segment */
};

/* Yields the pfns one by one. Returns false at the end of the list. */
INLINE bool next_listed_page(struct page_walk *walk, u64 *pfn)
{
	if (!walk->left && walk->segments) {
		struct scatterlist *segment = next_segment(&walk->segments, &walk->pfn);

		walk->left = pages_in((BPF_CORE_READ(segment, offset) & (PAGE_SIZE - 1)) +
				      BPF_CORE_READ(segment, length));
	}
	if (!walk->left)
		return false;
	walk->left--;
	*pfn = walk->pfn++;
	return true;
}

#endif
