/* SPDX-License-Identifier: GPL-2.0 */
/* The arithmetic of bpf/state/word.h and page.h, on a narrower word. Each inline is one atomic. */
#define SEARCH	 3
#define WANTED	 1
#define RUNNING	 2
#define FOUND	 3
#define REPORTED 4
#define HELD	 8
#define TRACKED	 16
#define UNLISTED 32
#define BLIND	 64
#define ONE	 128
#define COUNT	 896
#define TOKENS	 (~127)
#define MAPPED	 (~95)

/* Places 0, 1 and 2. Their sums are far enough apart that a few tokens never add up to another. */
#define TOKEN(place) ((1024 << 3 * (place)) + ONE)

#define IS_LEAVING(meta)   (!((meta) & COUNT) && (meta) & TOKENS)
#define IS_IN_SEARCH(meta) (((meta) & SEARCH) >= RUNNING)
#define TOKENS_IN(meta)	   (((meta) | (IS_LEAVING(meta) -> ONE : 0)) & TOKENS)

#define LOST_PLACE (NO_BLIND -> 0 : BLIND)

inline plus_token(w, token)
{
	w = ((w & COUNT) == COUNT -> w : 
	     (w & COUNT || !(token) || !(w & TOKENS) -> w : (w & ~TOKENS) | LOST_PLACE) + (token))
}

inline page_mend(w, tokens)
{
	when((w & TOKENS) == (tokens), w = w & (w & UNLISTED -> ~(TOKENS | BLIND | TRACKED) : HELD))
}

inline minus_token(w, token, blind)
{
	if
	:: (w & COUNT) > ONE && (w & COUNT) != COUNT -> w = (w - (token)) | (blind)
	:: (w & TOKENS) == (token) && (w | (blind)) & BLIND -> w = (w - ONE) | BLIND
	:: (w & TOKENS) == (token) && !((w | (blind)) & BLIND) -> page_mend(w, token)
	:: else
	fi
}

inline page_search(w, from, to)
{
	w = ((w & SEARCH) == (from) -> (w & ~SEARCH) | (to) : w)
}

inline page_copy(w, token, flags)
{
	plus_token(w, token);
	page_search(w, RUNNING, WANTED);
	w = w | (flags)
}

inline page_adopt(w, token)
{
	if
	:: (w & TOKENS) == (token)
	:: (w & TOKENS) != (token) && (w & COUNT) > (w & BLIND -> 0 : ONE) -> w = w | COUNT
	:: else -> plus_token(w, token)
	fi
}

inline page_unmap(w, token, marks)
{
	when(marks, page_search(w, RUNNING, WANTED); w = w | UNLISTED);
	minus_token(w, token, 0)
}

inline page_unmap_begin(w, token)
{
	if
	:: (w & TOKENS) == (token) -> w = w - ONE
	:: else -> minus_token(w, token, BLIND)
	fi
}

inline page_map_failed(w, token)
{
	when((w & TOKENS) == (token), minus_token(w, token, 0))
}
