/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The word of a live page that an IOMMU maps at up to three places, through any short series of
 * calls. With UNSEEN some entries are older than the word, and a walk adopts them meanwhile. After
 * each step the model asks what a free would make of the word.
 */
#define SWITCHES(X) \
	X(WITNESS) X(UNSEEN) X(UNMAP_FAILS) X(UNDO_BLINDLY) X(UNMAP_DURING_WALK) X(NO_SATURATION) \
	X(NO_BLIND) X(IGNORE_UNMAPS)
#define PROPERTIES(X) X(unnoticed) X(undercounted) X(saturated) X(adopted)

#include "variants.pml"
#include "word.pml"

#define PLACES 3
#define CALLS  7

int word;
bool entry[PLACES], leaving[PLACES];
byte calls;
byte walked = PLACES; /* the next place of the walk */
bool walk_has_begun = true;

#define OWED(at)  (entry[at] && !leaving[at])
#define OWED_ALL  (OWED(0) + OWED(1) + OWED(2))
#define IN_UNMAP  (leaving[0] || leaving[1] || leaving[2])
#define NAMES(at) (TOKENS_IN(word) == TOKEN(at))
#define IS_GONE(at) (NAMES(at) && !entry[at])

/* The word is clean, or will be mended at once. */
#define FREE_PASSES \
	(!(word & MAPPED) || \
	 ((IS_GONE(0) || IS_GONE(1) || IS_GONE(2)) && \
	  (!(word & BLIND) || (IS_LEAVING(word) && (!IN_UNMAP || IGNORE_UNMAPS)))))

/* The word is this token and one more, whose entry the walk finds. */
#define BESIDE(at, other) (at != other && entry[other] && (word & TOKENS) == TOKEN(at) + TOKEN(other))
#define IS_COUNTED(at)	  (!(word & BLIND) && (BESIDE(at, 0) || BESIDE(at, 1) || BESIDE(at, 2)))

inline adopt(at)
{
	when(!IS_COUNTED(at) && (!NO_SATURATION || !(word & COUNT)), page_adopt(word, TOKEN(at)))
}

inline unmap_hook(at)
{
	if
	:: walk_has_begun && walked < PLACES && !UNMAP_DURING_WALK && (word & COUNT) > ONE
	:: else -> page_unmap_begin(word, TOKEN(at))
	fi
}

inline act_on(at)
{
	if
	:: calls < CALLS && !entry[at] ->
		calls++; page_copy(word, TOKEN(at), 0);
		if
		:: entry[at] = true
		:: /* The call fails, perhaps after it has mapped this page and unmapped it again. */
			maybe(true, unmap_hook(at));
			when(UNDO_BLINDLY, minus_token(word, TOKEN(at), BLIND));
			page_map_failed(word, TOKEN(at))
		fi
	:: calls < CALLS && entry[at] && !leaving[at] ->
		calls++; leaving[at] = true;
		maybe(true, unmap_hook(at))
	:: leaving[at] ->
		leaving[at] = false;
		if
		:: entry[at] = false
		:: UNMAP_FAILS
		fi
	fi
}

init
{
	byte at;

	atomic {
		read_switches();
		if
		:: UNSEEN ->
			entry[0] = true; walked = 0; walk_has_begun = false;
			maybe(true, entry[1] = true)
		:: else
		fi
	}
end:	do
	:: atomic {
		if
		:: at = 0
		:: at = 1
		:: at = 2
		fi;
		if
		:: act_on(at)
		:: !walk_has_begun -> walk_has_begun = true
		:: walk_has_begun && walked == at ->
			when(entry[at], adopt(at); witness(adopted, true));
			walked++
		:: else
		fi;
		at = 0;
		if
		:: walked == PLACES ->
			assert_not(undercounted, (word & COUNT) < OWED_ALL * ONE);
			assert_not(unnoticed, FREE_PASSES && (entry[0] || entry[1] || entry[2]));
			witness(saturated, (word & COUNT) == COUNT)
		:: else
		fi
	}
	od
}
