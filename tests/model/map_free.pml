/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One page, one address: a map call, an unmap and a free race on three CPUs. Each run picks the
 * mode, the kind of page and whether the driver is correct. Inlines are named after the functions
 * in bpf/ that they stand for. docs/protocol.md lists the macros.
 */
#define WORD	    0
#define REFCOUNT    1 /* of the page, or of the head of its block */
#define LISTED	    2
#define CLAIM	    3
#define CLAIM_FREED 4
#define ENTRY	    5
#define SLOT	    6
#define LOCATIONS   7

#define MAPPER	 0
#define FREER	 1
#define UNMAPPER 2
#define CPUS	 3

#define LOADS(c, l) \
	(l == ENTRY || l == SLOT || (c == FREER && (l == WORD || l == CLAIM)) || \
	 (c == MAPPER && l != CLAIM && (l != WORD || CHECK_BEFORE_PENDING)))

#include "memory.pml"

#define TAG_UNKNOWN   0
#define TAG_FREED     1
#define TAG_LIVE_TAIL 2
#define TAG	      3
#define HELD	      4
#define PENDING	      8
#define RECORD	      16
#define RECORDS	      240

#define FILLED	   1
#define REPORTED   2
#define PROBED	   4
#define GENERATION 8

bool block, tail, correct, quarantined;
bool map_returned, unmapped, reported, in_allocator;
bool refused, held, released, mapper_reported, freer_reported, caught_in_transit;

/* The repair for REFILL: every settlement changes the slot, so a drop can tell. */
#define GENERATIONS (FIX_UNMAP || FIX_JUDGE)

/* A barrier that only a variant removes. */
#define UNLESS(dropped) (dropped -> RELAXED : FULL)

inline record_flag(needed, flag, order)
{
	ok = false;
	load(SLOT, slot);
	if
	:: (slot & (FILLED | needed | REPORTED)) == (FILLED | needed) ->
		replace(SLOT, slot, slot | flag, order, r);
		if
		:: r == slot -> ok = true
		:: r != slot && (r & (FILLED | needed | REPORTED)) == (FILLED | needed) ->
			slot = r;
			replace(SLOT, slot, slot | flag, order, r);
			ok = r == slot
		:: else
		fi
	:: else
	fi;
	slot = 0
}

inline table_evidence()
{
	if
	:: UNREADABLE || NO_CONFIRM -> r = true
	:: else -> load(ENTRY, r)
	fi
}

inline slot_fill(renew)
{
	load(SLOT, slot);
	if
	:: !slot || renew ->
		slot = 0;
		change(ADD, WORD, RECORD, UNLESS(RELAX_RECORD), _);
		change(EXCHANGE, SLOT, (renew && GENERATIONS -> FILLED | GENERATION : FILLED),
		       UNLESS(RELAX_RECORD), r);
		if
		:: r -> change(ADD, WORD, 256 - RECORD, UNLESS(RELAX_RECORD), _)
		:: else
		fi
	:: else -> slot = 0
	fi
}

/* With if_unchanged, a record that was renewed since it was read into `slot` stays. */
inline slot_empty(if_unchanged)
{
	if
	:: if_unchanged -> replace(SLOT, slot, 0, FULL, r); r = (r == slot -> r : 0)
	:: else -> change(EXCHANGE, SLOT, 0, FULL, r)
	fi;
	slot = 0;
	if
	:: r -> change(ADD, WORD, 256 - RECORD, FULL, _)
	:: else
	fi
}

/* Both callers pass a known state, so the page is not looked at again. */
inline audit_record()
{
	record_flag(0, PROBED, FULL);
	if
	:: ok ->
		ok = false;
		table_evidence();
		if
		:: r ->
			record_flag(PROBED, REPORTED, FULL);
			reported = reported || ok;
			mapper_reported = WITNESS && ok
		:: else
		fi
	:: else
	fi
}

/* The worst case: a live neighbour makes a page in transit look like that neighbour's tail. */
inline page_state()
{
	if
	:: tail || NO_REFCOUNT_CHECK -> r = !tail
	:: else -> load(REFCOUNT, r)
	fi;
	if
	:: word & HELD -> offender = true
	:: !(word & HELD) && !r ->
		load(LISTED, r);
		offender = r || ((word & TAG) == TAG_FREED && !NO_TAG_CHECK);
		caught_in_transit = WITNESS && offender && !in_allocator && !held
	:: else
	fi
}

inline unmark()
{
	change(ADD, WORD, 256 - PENDING, UNLESS(RELAX_UNMARK), _)
}

proctype mapper()
{
	byte cpu = MAPPER, word, slot, r;
	bool ok, offender, installed, warned;

	atomic {
		store(CLAIM, true);
		if
		:: CHECK_BEFORE_PENDING ->
			load(WORD, word); page_state(); change(ADD, WORD, PENDING, FULL, _)
		:: else ->
			change(ADD, WORD, PENDING, UNLESS(RELAX_PENDING), word); page_state()
		fi;
		word = 0;
		if
		:: block && offender -> reported = true; refused = WITNESS
		:: !(block && offender) && !REFILL /* the call fails */
		:: !(block && offender) ->
			store(ENTRY, true);
			when(UNMARK_BEFORE_RECORD, unmark());
			load(ENTRY, r);
			if
			:: r -> slot_fill((!offender || GENERATIONS))
			:: else
			fi;
			if
			:: offender -> audit_record()
			:: else
			fi;
			installed = true; offender = false; ok = false
		fi;

		/* claim_close. Its exchange of claim.checked is a barrier too. */
		if
		:: !RELAX_RECORD -> barrier()
		:: else
		fi;
		if
		:: !(UNMARK_BEFORE_RECORD && installed) -> unmark()
		:: else
		fi;
		load(CLAIM_FREED, warned);
		store(CLAIM, false);
		if
		:: installed && warned -> audit_record()
		:: else
		fi;
		barrier(); /* the driver's own lock */
		map_returned = true; installed = false; warned = false; offender = false; ok = false;
		halt()
	}
}

inline forget_cpu_chunk()
{
	load(SLOT, slot);
	when(FIX_UNMAP, barrier());
	load(ENTRY, r);
	if
	:: slot && (!r || DROP_BEFORE_ZAP) ->
		slot_empty(FIX_UNMAP);
		load(ENTRY, r);
		if
		:: r && !DROP_BEFORE_ZAP && !FIX_UNMAP -> slot_fill(false)
		:: else
		fi
	:: else
	fi
}

proctype unmapper()
{
	byte cpu = UNMAPPER, slot, r;

	atomic {
		if
		:: !REFILL ->
			if
			:: !correct -> goto done
			:: correct || !NO_UNMAP
			fi;
end:			NEWEST(ENTRY);
			when(DROP_BEFORE_ZAP, forget_cpu_chunk());
			if
			:: DROP_BEFORE_ZAP && !correct -> goto done /* the zap sleeps */
			:: true
			fi;
			change(EXCHANGE, ENTRY, false, FULL, _) /* with the TLB flush */
		:: else
		fi;
		forget_cpu_chunk();
		slot = 0;
		barrier();
		unmapped = true;
done:		halt()
	}
}

inline judge_record()
{
	load(SLOT, slot);
	when(FIX_JUDGE, barrier());
	if
	:: slot ->
		slot = (FIX_JUDGE -> slot : 0);
		table_evidence();
		if
		:: r ->
			hold = true;
			record_flag(0, REPORTED, FULL);
			reported = reported || ok;
			freer_reported = WITNESS && ok
		:: else -> slot_empty(FIX_JUDGE)
		fi
	:: else
	fi
}

inline judge_page()
{
	if
	:: FIX_SCAN -> change(ADD, WORD, 0, FULL, word)
	:: else -> load(WORD, word)
	fi;
	if
	:: word & PENDING ->
		word = (NO_REREAD -> word : 0);
		load(CLAIM, r);
		if
		:: r ->
			hold = !NO_HOLD_ON_PENDING;
			if
			:: !NO_WARN -> replace(CLAIM_FREED, false, true, UNLESS(RELAX_WARN), _)
			:: else
			fi
		:: else
		fi;
		if
		:: !NO_REREAD -> change(ADD, WORD, 0, UNLESS(RELAX_REREAD), word)
		:: else
		fi
	:: else
	fi;
	if
	:: word & RECORDS ->
		word = 0;
		when(!SCAN, depend()); /* the word holds the key of the record */
		judge_record()
	:: else
	fi
}

inline screen_block()
{
	load(WORD, word);
	if
	:: word == TAG_FREED /* page_is_plain, or a whole group of such words */
	:: word != TAG_FREED || tail ->
		if
		:: word & TAG_LIVE_TAIL -> change(CLEAR, WORD, TAG_LIVE_TAIL, UNLESS(RELAX_TAG), _)
		:: else
		fi;
		change(OR, WORD, (NO_FREED_TAG -> 0 : TAG_FREED), UNLESS(RELAX_TAG), word)
	fi
}

proctype freer()
{
	byte cpu = FREER, word, slot, r;
	bool ok, hold, again;

	atomic {
		when(quarantined, goto release);
		/* A correct driver frees once the entry has gone, even if the map call has yet to return. */
end:		!correct || unmapped || (map_returned && !NEWEST(ENTRY) && !NEWEST(SLOT));
		if
		:: correct -> barrier()
		:: else
		fi;
		change(EXCHANGE, REFCOUNT, 0, UNLESS(RELAX_PUT), _);

free:		screen_block();
		if
		:: word & ~TAG -> word = 0; judge_page()
		:: else
		fi;
		if
		:: block && hold ->
			change(OR, WORD, HELD, FULL, _);
			held = WITNESS; hold = false; ok = false; word = 0; slot = 0;

			/* answer_release, asked once and at any time: a refusal changes nothing. */
release:		load(WORD, r);
			if
			:: again || ((r & ~TAG) != HELD && !NO_RELEASE_CHECK) -> goto done
			:: else
			fi;
			change(CLEAR, WORD, HELD, FULL, _);
			/* The gate takes a reference to put, and for that moment the page looks live. */
			change(ADD, REFCOUNT, 1, RELAXED, _);
			change(EXCHANGE, REFCOUNT, 0, FULL, _);
			again = true; released = WITNESS;
			when(!NO_SECOND_FREE, goto free)
		:: else
		fi;
		in_allocator = true; word = 0; hold = false; ok = false; again = false;
		store(LISTED, true);
done:		halt()
	}
}

#define FREED_MAPPED (in_allocator && NEWEST(ENTRY))

init
{
	bool unnoticed_page, unnoticed_tail, escaped_page, escaped_tail, accused_page, accused_tail;
	bool miscounted;

	atomic {
		read_switches();
		if :: block = true :: true fi;
		if :: !REFILL -> correct = true :: true fi;
		if
		:: NEWEST(WORD) = TAG_FREED
		:: !REFILL -> NEWEST(WORD) = TAG_UNKNOWN
		:: !REFILL -> tail = true; NEWEST(WORD) = (NO_TAIL_TAG -> TAG_FREED : TAG_LIVE_TAIL)
		:: !REFILL -> tail = true; NEWEST(WORD) = TAG_UNKNOWN
		fi;
		if
		:: NEWEST(REFCOUNT) = 1
		:: block && !correct && !REFILL && NEWEST(WORD) == TAG_FREED ->
			/* An earlier free was held, so this map races with the release. */
			quarantined = true;
			NEWEST(WORD) = TAG_FREED | HELD
		fi;
		/* With REFILL an earlier entry has just been zapped, and its record is still there. */
		when(REFILL, NEWEST(SLOT) = FILLED; NEWEST(WORD) = NEWEST(WORD) + RECORD);
		fenced[UNMAPPER] = !REFILL && !DROP_BEFORE_ZAP;
		fenced[FREER] = correct || !(RELAX_PUT || quarantined);
		run mapper();
		run freer();
		run unmapper()
	}
	/* The order in which the CPUs reach their first access makes no difference. */
	atomic { timeout; run memory() }
	atomic {
		timeout;
		assert(map_returned && (halted[FREER] || correct));
		verdict(unnoticed_page, !block && FREED_MAPPED && !reported && !tail);
		verdict(unnoticed_tail, !block && FREED_MAPPED && !reported && tail);
		verdict(escaped_page, block && FREED_MAPPED && !tail);
		verdict(escaped_tail, block && FREED_MAPPED && tail);
		verdict(accused_page, correct && reported && !tail);
		verdict(accused_tail, correct && reported && tail);
		verdict(miscounted, (NEWEST(WORD) & (RECORDS | PENDING)) != (NEWEST(SLOT) & FILLED) * RECORD);

		/* With WITNESS these must fail, or the properties above would hold for want of runs. */
		assert(!refused);
		assert(!held);
		assert(!released);
		assert(!mapper_reported);
		assert(!freer_reported);
		assert(!caught_in_transit)
	}
}
