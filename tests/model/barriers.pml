/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The barriers, on weak memory. A map call races with the free of its page, which has a refcount or
 * is the tail of a block. With REFILL it races with the drop of the address's earlier mapping.
 */
#define SWITCHES(X) \
	X(WITNESS) X(REFILL) X(RELAX_MARK) X(RELAX_PUT) X(RELAX_TAG) X(RELAX_WORD) X(RELAX_ASK) \
	X(RELAX_TAKE) X(RELAX_DROP) X(NO_TAG_CHECK) X(NO_TAIL_TAG)
#define PROPERTIES(X) X(unnoticed) X(accused) X(undercounted) X(mended) X(caught_in_transit)

#define META	  0
#define REFCOUNT  1 /* of the page, or of the head of its block */
#define LISTED	  2
#define IN_FLIGHT 3
#define ENTRY	  4
#define SLOT	  5
#define LOCATIONS 6

#define MAPPER 0
#define RIVAL  1
#define CPUS   2

#define LOADS(c, l) ((c == MAPPER) == (l == REFCOUNT || l == LISTED))

#include "memory.pml"

#define TAG_UNKNOWN   0
#define TAG_FREED     1
#define TAG_LIVE_TAIL 2
#define TAG	      3
#define UNLISTED      4
#define ONE	      8
#define COUNT	      248

/* A barrier that only a variant removes. */
#define UNLESS(relaxed) (relaxed -> RELAXED : FULL)

bool tail, is_put;
bool noticed; /* the call is an offender, or the free has found its entry or raised a suspect */

proctype mapper()
{
	byte cpu = MAPPER, meta, r;

	atomic {
		change(XCHG, IN_FLIGHT, true, FULL, _);
		change(ADD, META, ONE, UNLESS(RELAX_MARK), meta);
		if
		:: REFILL -> /* slot_fill */
			change(XCHG, SLOT, true, FULL, r);
			when(r, change(ADD, META, 256 - ONE, FULL, _))
		:: else ->
			/* The worst case: a page in transit looks like its live neighbour's tail. */
			when(!tail, load(REFCOUNT, r));
			if
			:: !r ->
				load(LISTED, r);
				r = r || ((meta & TAG) == TAG_FREED && !NO_TAG_CHECK);
				noticed = noticed || r;
				assert_not(accused, r && !is_put);
				witness(caught_in_transit, r && !NEWEST(LISTED))
			:: else
			fi
		fi;
		meta = 0;
		store(ENTRY, true);
		change(XCHG, IN_FLIGHT, false, UNLESS(RELAX_TAKE), _);
		halt()
	}
}

/* The first look is left out, since only the second can mend. */
proctype freer()
{
	byte cpu = RIVAL, meta, r;
	bool in_flight;

	atomic {
		change(XCHG, REFCOUNT, 0, UNLESS(RELAX_PUT), _);
		is_put = true;
		load(META, meta);
		if
		:: meta != TAG_FREED ->
			when(meta & TAG_LIVE_TAIL, change(CLEAR, META, TAG_LIVE_TAIL, UNLESS(RELAX_TAG), _));
			change(OR, META, TAG_FREED, UNLESS(RELAX_TAG), meta)
		:: else
		fi;
		if
		:: meta & COUNT ->
			when(!RELAX_WORD, barrier());
			load(IN_FLIGHT, in_flight);
			when(!RELAX_ASK, barrier());
			load(ENTRY, r);
			noticed = noticed || in_flight || r
		:: else
		fi;
		store(LISTED, true);
		meta = 0; in_flight = false;
		halt()
	}
}

/* drop_gone */
proctype dropper()
{
	byte cpu = RIVAL, r;
	bool unlisted;

	atomic {
		load(IN_FLIGHT, r);
		when(!r, load(ENTRY, r));
		when(r, goto done);
		cmpxchg(SLOT, true, false, FULL, _);
		load(IN_FLIGHT, unlisted);
		when(!RELAX_DROP, barrier());
		load(ENTRY, r);
		when(unlisted || r, change(OR, META, UNLISTED, FULL, _));
		change(ADD, META, 256 - ONE, FULL, _);
		witness(mended, true);
done:		unlisted = false;
		halt()
	}
}

init
{
	atomic {
		read_switches();
		NEWEST(REFCOUNT) = 1;
		if
		:: REFILL -> NEWEST(META) = TAG_FREED + ONE; NEWEST(SLOT) = true
		:: !REFILL -> NEWEST(META) = TAG_FREED
		:: !REFILL -> NEWEST(META) = TAG_UNKNOWN; maybe(true, tail = true)
		:: !REFILL -> NEWEST(META) = (NO_TAIL_TAG -> TAG_FREED : TAG_LIVE_TAIL); tail = true
		fi;
		run mapper();
		if
		:: REFILL -> run dropper()
		:: else -> run freer()
		fi
	}
	/* The order in which the CPUs reach their first access makes no difference. */
	atomic { timeout; run memory() }
	atomic {
		timeout;
		assert(halted[MAPPER] && halted[RIVAL]);
		assert_not(unnoticed, !REFILL && !noticed);
		assert_not(undercounted, !(NEWEST(META) & (COUNT | UNLISTED)))
	}
}
