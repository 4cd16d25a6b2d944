/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The state machine. A page may be free, allocated, or allocated and mapped, but never free and
 * mapped. Every hook, the gate and the profiles change a page's word through these functions.
 *
 * State      Recognized by                      A map call      A free
 * ---------  ---------------------------------  --------------  --------------------------
 * free       no refcount, and no live tail      map-after-free  nothing
 * allocated  a refcount, or a live tail         to mapped (1)   to free or pooled
 * mapped     META_MAPPED, or a mapcount         counted too     the real table decides (2)
 * suspect    META_SEARCH: freed while mapped    ends the doubt  the same again
 * pooled     OWNER_POOLED: in a profile's pool  map-after-free  to free
 * held       META_HELD: in the quarantine       map-after-free  refused again
 * foreign    TAG_FOREIGN, or no word            not counted     nothing
 *
 * (1) But map-after-free if the page has been reused: see check/page_state.h and check/stale.h.
 * (2) An entry that is found is a free-before-unmap. If the word names a place that has none, the
 *     word is mended. If it names no place, the page is a suspect. Block mode holds it meanwhile.
 *
 * The rules, which docs/design.md explains:
 *
 * 1. Only two events are needed: the entry of a map, and the free.
 * 2. A mapping always marks its page, in a word that cannot run out.
 * 3. The real table decides. Only an entry that was found accuses.
 * 4. A walk mends every loss, and errs only towards a count that is too high.
 * 5. Coverage is complete only when a bug would be found.
 *
 * Each change is one atomic and so a full barrier, and returns the word as it was before.
 */
#ifndef DMG_STATE_PAGE_H
#define DMG_STATE_PAGE_H

#include "state/owners.h"

#define CHANGE_TRIES 8

/* A search must not reset the word under these bits, nor accuse whoever they stand for. */
INLINE u64 give_up(u64 *word, u64 bits)
{
	if (bits)
		atomic_fetch_andnot(word, META_SEARCH);
	return atomic_fetch_or(word, bits);
}

/*
 * Sets the word to `next`, an expression in its present value `meta`. If other CPUs keep changing
 * it, the bits of `fallback` are set instead, which must err towards "mapped".
 */
#define CHANGE(pfn, next, fallback)                                \
	({                                                         \
		u64 *word = page_meta(pfn);                        \
		u64 meta = word ? READ_ONCE(*word) : TAG_FOREIGN;  \
		_Pragma("nounroll") for (u32 try = 1; word; try++) \
		{                                                  \
			if (meta_is_foreign(meta))                 \
				break;                             \
			u64 seen = cmpxchg(word, meta, (next));    \
			if (seen == meta)                          \
				break;                             \
			meta = seen;                               \
			if (try == CHANGE_TRIES) {                 \
				meta = give_up(word, (fallback));  \
				break;                             \
			}                                          \
		}                                                  \
		meta;                                              \
	})

/* A search that has begun may have passed the place of a mapping that comes now. */
INLINE u64 out_of_search(u64 meta)
{
	return (meta & META_SEARCH) == SEARCH_RUNNING ? with_search(meta, SEARCH_WANTED) : meta;
}

/*
 * The word of a suspect that its next owner maps. What made it one goes too, or a page that is
 * reused faster than the daemon searches would be a suspect at every free. A walk marks an unlisted
 * PTE again. Tokens may have slots, so only an IOMMU's call, which passes META_BLIND, drops them.
 */
INLINE u64 without_doubt(u64 meta, u64 flags)
{
	if (meta & META_SEARCH && !(meta & META_REPORTED))
		meta = (meta & ~(flags & META_BLIND ? META_MAPPED : META_UNLISTED)) |
		       (flags & META_BLIND);
	return meta & ~(META_SEARCH | META_REPORTED);
}

/* Alloc. The tails of a non-compound block are the only allocated pages that look free. */
INLINE void page_alloc_tail(u64 pfn)
{
	meta_set_tag(pfn, TAG_LIVE_TAIL);
}

/* A page that leaves the allocator with a count that no free has looked at: the free was skipped.
 */
INLINE bool page_free_was_missed(u64 meta)
{
	return meta & (META_COUNT | META_UNLISTED) &&
	       !(meta & (META_SEARCH | META_REPORTED | META_HELD));
}

/*
 * Map, at the entry of the call (rules 1 and 2). The caller checks the page only after this
 * barrier, and a free reads the word only after its own, so at least one of them sees the other.
 *
 * `flags` are META_TRACKED or META_UNLISTED. Unless the page is held, its new owner may be the one
 * who maps it, so an entry that a search finds from now on proves nothing against the last free.
 */
GLOBAL_FUNC u64 page_map(u64 pfn, u64 token, u64 flags)
{
	u64 was = CHANGE(pfn,
			 (meta & META_HELD ? out_of_search(plus_token(meta, token)) :
					     plus_token(without_doubt(meta, flags), token)) |
				 (flags & ~META_BLIND),
			 META_COUNT | (flags & ~META_BLIND));

	/* A suspect whose tokens have all come off was freed just before its unmaps. */
	if (was & META_SEARCH && !(was & (META_HELD | META_REPORTED)) &&
	    (was & (META_COUNT | META_UNLISTED | META_BLIND)) != META_BLIND)
		count_loss(DMG_COUNT_UNDECIDED);
	return was;
}

/* page_map() for a word that is `meta`, and of a page in no trouble. Otherwise it fails. */
INLINE bool page_map_quickly(u64 *word, u64 meta, u64 token)
{
	return !meta_is_foreign(meta) && !(meta & (META_SEARCH | META_HELD | META_REPORTED)) &&
	       cmpxchg(word, meta, plus_token(meta, token)) == meta;
}

/* The alerts so far say nothing of a further token. Its slot, if any, knows whether it had one. */
INLINE u64 unreported(u64 meta, u64 token)
{
	return token && !(meta & META_HELD) ? meta & ~META_REPORTED : meta;
}

/* Map, for a PTE that a fork or a move has copied or that a walk has found. */
GLOBAL_FUNC u64 page_copy(u64 pfn, u64 token, u64 flags)
{
	return CHANGE(pfn, out_of_search(plus_token(unreported(meta, token), token)) | flags,
		      META_COUNT | flags);
}

/*
 * Map, for an IOMMU entry that a walk has found (rule 4). Among several tokens it cannot tell
 * whether this one is counted, so it saturates the count. So it does beside one token if the word
 * is blind, since an unmap that was never counted may have taken another.
 */
GLOBAL_FUNC u64 page_adopt(u64 pfn, u64 token)
{
	return CHANGE(pfn,
		      (meta & META_TOKENS) == token ? meta :
		      (meta & META_COUNT) > (meta & META_BLIND ? 0 : META_ONE) ?
						      unreported(meta, token) | META_COUNT :
						      plus_token(unreported(meta, token), token),
		      META_COUNT);
}

/* Frees and allocations tag a page only while the monitor is live, and map calls mark it then. */
INLINE bool page_has_changed_hands(u64 meta)
{
	return meta & META_TAG && !meta_is_foreign(meta) &&
	       !(meta & (META_ABOUT_MAPPINGS | META_HELD));
}

/* Map, for an entry that is older than the monitor, if its page is not. That makes it a suspect. */
INLINE u64 page_adopt_too_late(u64 pfn, u64 token)
{
	return CHANGE(pfn, page_has_changed_hands(meta) ? (meta + token) | SEARCH_WANTED : meta, 0);
}

/*
 * Unmap, of a tracked mapping. `flags` is META_UNLISTED if a copy may be left, META_BLIND at the
 * entry of an IOMMU's call, or 0.
 */
GLOBAL_FUNC u64 page_unmap(u64 pfn, u64 token, u64 flags)
{
	u64 unlisted = flags & META_UNLISTED;

	return CHANGE(pfn,
		      minus_token(unlisted ? out_of_search(meta) | unlisted : meta, token,
				  flags & META_BLIND),
		      unlisted);
}

/*
 * Unmap, at the entry of an IOMMU's call. The entry is still there, and stays if the call fails. So
 * the last mapping leaves its place in the sum, for the free to look at. A token that may not have
 * been adopted yet is not taken from among others.
 */
INLINE u64 with_unmap_begun(u64 meta, u64 token, u64 may_be_unadopted)
{
	if ((meta & META_TOKENS) == token)
		return meta - META_ONE;
	return may_be_unadopted ? meta : minus_token(meta, token, META_BLIND);
}

GLOBAL_FUNC u64 page_unmap_begin(u64 pfn, u64 token, u64 may_be_unadopted)
{
	return CHANGE(pfn, with_unmap_begun(meta, token, may_be_unadopted), 0);
}

/*
 * Free (rule 1). Its barrier is the last put or, for a tail without a refcount, the setting of
 * TAG_FREED. A word that is just that tag needs no write, and that is all that most frees cost.
 */
INLINE bool page_free_is_plain(u64 meta)
{
	return (meta & ~META_OWNER) == TAG_FREED;
}

INLINE u64 page_free_tag(u64 *word)
{
	if (READ_ONCE(*word) & TAG_LIVE_TAIL)
		atomic_fetch_andnot(word, TAG_LIVE_TAIL);
	return atomic_fetch_or(word, TAG_FREED);
}

/* The place that the word names has no entry, and none is coming (rule 3). */
GLOBAL_FUNC u64 page_mend(u64 pfn, u64 tokens)
{
	return CHANGE(pfn, (meta & META_TOKENS) == tokens ? without_tokens(meta) : meta, 0);
}

/*
 * An IOMMU's call that fails half-way unmaps what it had mapped, so its token may be off already.
 * It is taken only from a word that has no other.
 */
INLINE u64 page_map_failed(u64 pfn, u64 token)
{
	return CHANGE(pfn, (meta & META_TOKENS) == token ? minus_token(meta, token, 0) : meta, 0);
}

/* Every mapping behind these tokens has had its alert. */
GLOBAL_FUNC u64 page_reported(u64 pfn, u64 tokens)
{
	return CHANGE(pfn, (meta & META_MAPPED) == tokens ? meta | META_REPORTED : meta, 0);
}

/* Moves a suspect on, if it is in the state `from`. */
GLOBAL_FUNC u64 page_search(u64 pfn, u64 from, u64 to)
{
	return CHANGE(pfn, (meta & META_SEARCH) == from ? with_search(meta, to) : meta, 0);
}

/*
 * Ends a search (rule 3). A page that is still SEARCH_RUNNING was found in no table, and nothing
 * has mapped it since the search began, so its word is reset.
 */
INLINE u64 page_search_end(u64 pfn)
{
	return CHANGE(pfn,
		      (meta & META_SEARCH) == SEARCH_RUNNING ? meta & ~META_ABOUT_MAPPINGS :
		      (meta & META_SEARCH) == SEARCH_FOUND ? (meta & ~META_SEARCH) | META_REPORTED :
							     meta,
		      0);
}

/* Hold. A map call that comes after this barrier is refused, and one before it has its mark. */
INLINE u64 page_hold(u64 pfn)
{
	return meta_change(pfn, 0, META_HELD);
}

/* A page without META_HELD was held by an earlier monitor, which knew mappings that we may not. */
INLINE bool page_may_be_released(u64 meta)
{
	return (meta & (META_MAPPED | META_HELD)) == META_HELD;
}

/* Release. The gate then frees the page by the usual path, which catches a map in between. */
INLINE void page_release(u64 pfn)
{
	meta_change(pfn, META_HELD | META_SEARCH, 0);
}

#endif
