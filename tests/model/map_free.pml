/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Models a map call, an unmap and a free that race on three CPUs, for one page at one address. Each
 * run picks the mode, the kind of page and whether the driver is correct. Inlines are named after
 * the functions in bpf/ that they stand for. docs/protocol.md explains the variants.
 */
#define META	    0
#define REFCOUNT    1 /* of the page, or of the head of its block */
#define LISTED	    2
#define PENDING_MAP	    3
#define PENDING_MAP_FREED 4
#define PTE	    5
#define SLOT	    6
#define LOCATIONS   7

#define MAPPER	 0
#define FREER	 1
#define UNMAPPER 2
#define CPUS	 3

#define LOADS(c, l) \
	(l == PTE || l == SLOT || (c == FREER && (l == META || l == PENDING_MAP)) || \
	 (c == MAPPER && l != PENDING_MAP && (l != META || CHECK_BEFORE_PENDING)))

#include "memory.pml"

#define TAG_UNKNOWN   0
#define TAG_FREED     1
#define TAG_LIVE_TAIL 2
#define TAG	      3
#define HELD	      4
#define PENDING	      8
#define MAPPING_ONE	      16
#define MAPPINGS	      240

#define FILLED	   1
#define REPORTED   2
#define PROBED	   4
#define GENERATION 8 /* one bit will do, since the page's mapping is added once */
#define OTHER	   16 /* the pfn, in a slot or a PTE: the page itself is pfn 0 */

#define IS_OURS(value) (((value) & (FILLED | OTHER)) == FILLED)

bool block, tail, correct, quarantined;
bool map_returned, unmapped, reported, in_allocator, understated;
bool refused, held, released, mapper_reported, freer_reported, caught_in_transit;

/* A barrier that only a variant removes. */
#define UNLESS(dropped) (dropped -> RELAXED : FULL)

#define MAY_FLAG(value, needed) \
	(((value) & (FILLED | OTHER | needed | REPORTED)) == (FILLED | pfn | needed))

inline mapping_flag(needed, flag, order)
{
	ok = false;
	load(SLOT, slot);
	if
	:: MAY_FLAG(slot, needed) ->
		cmpxchg(SLOT, slot, slot | flag, order, r);
		if
		:: r == slot -> ok = true
		:: r != slot && MAY_FLAG(r, needed) ->
			slot = r;
			cmpxchg(SLOT, slot, slot | flag, order, r);
			ok = r == slot
		:: else
		fi
	:: else
	fi;
	slot = 0
}

inline mapping_pte_status()
{
	if
	:: UNREADABLE || NO_CONFIRM -> r = true
	:: else -> load(PTE, r); r = (r == (FILLED | pfn))
	fi
}

/*
 * The old mapping of REFILL has generation 0. So has the first mapping of a new chunk, and the old
 * chunk is gone once its last slot is empty and the unmapper has left it.
 */
#define NEXT_GENERATION \
	(NO_GENERATION || (NEW_CHUNK && unmapped && !NEWEST(SLOT)) -> 0 : GENERATION)

/* The barriers of the chunk's own counters are left out, which only allows more runs. */
inline slot_fill(renew)
{
	when(!renew, load(SLOT, slot));
	if
	:: IS_OURS(slot) ->
		cmpxchg(SLOT, slot, slot | NEXT_GENERATION, UNLESS(RELAX_RECORD), r);
		ok = r == slot
	:: else
	fi;
	slot = 0;
	if
	:: !ok ->
		change(ADD, META, MAPPING_ONE, UNLESS(RELAX_RECORD), _);
		change(XCHG, SLOT, FILLED | NEXT_GENERATION, UNLESS(RELAX_RECORD), r);
		when(IS_OURS(r), change(ADD, META, 256 - MAPPING_ONE, UNLESS(RELAX_RECORD), _))
	:: else -> ok = false
	fi
}

/* Empties the slot if it still equals `slot`, or blindly like slot_empty. Sets `ok` if it did. */
inline slot_empty_if(blindly)
{
	if
	:: blindly -> slot = 0; change(XCHG, SLOT, 0, FULL, r)
	:: else -> cmpxchg(SLOT, slot, 0, FULL, r); r = (r == slot -> r : 0)
	fi;
	slot = 0;
	ok = r != 0;
	when(IS_OURS(r), change(ADD, META, 256 - MAPPING_ONE, FULL, _))
}

/* Both callers pass a known state, so the page is not checked again. */
inline verify_mapping(can_hold)
{
	when(NO_FRAME_CHECK, load(SLOT, r); pfn = r & OTHER);
	mapping_flag(0, PROBED, FULL);
	if
	:: ok ->
		ok = false;
		mapping_pte_status();
		if
		:: r ->
			mapping_flag(PROBED, REPORTED, FULL);
			reported = reported || ok;
			understated = understated || (ok && block && !(can_hold));
			mapper_reported = WITNESS && ok
		:: else
		fi
	:: else
	fi;
	pfn = 0
}

/* The worst case: a live neighbour makes a page in transit look like that neighbour's tail. */
inline page_state()
{
	if
	:: tail || NO_REFCOUNT_CHECK -> r = !tail
	:: else -> load(REFCOUNT, r)
	fi;
	if
	:: meta & HELD -> offender = true
	:: !(meta & HELD) && !r ->
		load(LISTED, r);
		offender = r || ((meta & TAG) == TAG_FREED && !NO_TAG_CHECK);
		caught_in_transit = WITNESS && offender && !in_allocator && !held
	:: else
	fi
}

inline unmark()
{
	change(ADD, META, 256 - PENDING, UNLESS(RELAX_UNMARK), _)
}

proctype mapper()
{
	byte cpu = MAPPER, meta, slot, pfn, r;
	bool ok, offender, installed, warned;

	atomic {
		store(PENDING_MAP, true);
		if
		:: CHECK_BEFORE_PENDING ->
			load(META, meta); page_state(); change(ADD, META, PENDING, FULL, _)
		:: else ->
			change(ADD, META, PENDING, UNLESS(RELAX_PENDING), meta); page_state()
		fi;
		meta = 0;
		if
		:: block && offender -> reported = true; refused = WITNESS
		:: !(block && offender) && !REFILL /* the call fails */
		:: !(block && offender) ->
			store(PTE, FILLED);
			when(UNMARK_BEFORE_RECORD, unmark());
			if
			:: UNREADABLE -> r = FILLED /* run_from_pending_map */
			:: else -> load(PTE, r)
			fi;
			when(IS_OURS(r), slot_fill((!offender)));
			when(offender, verify_mapping(false));
			installed = true; offender = false; ok = false
		fi;

		/* pending_map_close. Its xchg of pending->checked is a barrier too. */
		if
		:: !RELAX_RECORD -> barrier()
		:: else
		fi;
		if
		:: !(UNMARK_BEFORE_RECORD && installed) -> unmark()
		:: else
		fi;
		load(PENDING_MAP_FREED, warned);
		store(PENDING_MAP, false);
		if
		:: installed && warned -> verify_mapping(block && !WARNED_NOT_BLOCKED)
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
	when(!RELAX_DROP, barrier());
	load(PTE, r);
	when(slot && (!r || DROP_BEFORE_ZAP), slot_empty_if(BLIND_UNMAP));
	/* Reading the PTE again does not make up for a blind drop. */
	if
	:: BLIND_UNMAP && ok -> ok = false; load(PTE, r); when(r, slot_fill(false))
	:: else -> ok = false
	fi
}

proctype unmapper()
{
	byte cpu = UNMAPPER, slot, r;
	bool ok;

	atomic {
		if
		:: !REFILL ->
			if
			:: !correct -> goto done
			:: correct || !NO_UNMAP
			fi;
end:			NEWEST(PTE);
			when(DROP_BEFORE_ZAP, forget_cpu_chunk());
			if
			:: DROP_BEFORE_ZAP && !correct -> goto done /* the zap sleeps */
			:: true
			fi;
			change(XCHG, PTE, false, FULL, _) /* with the TLB flush */
		:: else
		fi;
		if
		:: UNREADABLE -> slot_empty_if(true) /* mappings_drop */
		:: else -> forget_cpu_chunk()
		fi;
		slot = 0; ok = false;
		barrier();
		if
		:: REUSE -> /* a map call for another page, which stays live */
			store(PTE, FILLED | OTHER);
			change(XCHG, SLOT, FILLED | OTHER, FULL, r);
			when(IS_OURS(r), change(ADD, META, 256 - MAPPING_ONE, FULL, _))
		:: else
		fi;
		unmapped = true;
done:		halt()
	}
}

inline check_freed_mapping()
{
	load(SLOT, slot);
	if
	:: IS_OURS(slot) ->
		when(!RELAX_DROP, barrier());
		mapping_pte_status();
		if
		:: r ->
			hold = true; slot = 0;
			mapping_flag(0, REPORTED, FULL);
			reported = reported || ok;
			freer_reported = WITNESS && ok
		:: else -> /* mapping_retract */
			slot_empty_if(BLIND_JUDGE);
			hold = hold || (!ok && !NO_HOLD_ON_RETRACT)
		fi;
		ok = false
	:: else -> slot = 0
	fi
}

inline warn_pending_maps()
{
	load(PENDING_MAP, r);
	if
	:: r ->
		hold = !NO_HOLD_ON_CLAIM;
		cmpxchg(PENDING_MAP_FREED, false, true, UNLESS(RELAX_WARN), _)
	:: else
	fi
}

/* The slot is found as by a scan: no address dependency orders its read after the metadata's. */
inline check_page()
{
	load(META, meta);
	if
	:: meta & (PENDING | MAPPINGS) ->
		ok = !NO_REREAD && (meta & PENDING || !REREAD_IF_PENDING);
		r = meta & PENDING;
		meta = (ok -> 0 : meta);
		when(r && !NO_WARN, warn_pending_maps());
		when(ok, ok = false; change(ADD, META, 0, UNLESS(RELAX_REREAD), meta));
		hold = hold || (meta & PENDING && !NO_HOLD_ON_PENDING);
		when(meta & MAPPINGS, meta = 0; check_freed_mapping())
	:: else
	fi
}

inline screen_block()
{
	load(META, meta);
	if
	:: meta == TAG_FREED /* free_needs_no_check, for one page or a whole group */
	:: meta != TAG_FREED || tail ->
		if
		:: meta & TAG_LIVE_TAIL -> change(CLEAR, META, TAG_LIVE_TAIL, UNLESS(RELAX_TAG), _)
		:: else
		fi;
		change(OR, META, (NO_FREED_TAG -> 0 : TAG_FREED), UNLESS(RELAX_TAG), meta)
	fi
}

proctype freer()
{
	byte cpu = FREER, meta, slot, pfn, r;
	bool ok, hold, again;

	atomic {
		when(quarantined, goto release);
		/*
		 * A correct driver frees once the PTE has gone, even if the map call has yet to
		 * return.
		 */
end:		!correct || unmapped || (map_returned && !NEWEST(PTE) && !NEWEST(SLOT));
		if
		:: correct -> barrier()
		:: else
		fi;
		change(XCHG, REFCOUNT, 0, UNLESS(RELAX_PUT), _);

free:		screen_block();
		if
		:: meta & ~TAG -> meta = 0; check_page()
		:: else
		fi;
		if
		:: block && hold ->
			change(OR, META, HELD, FULL, _);
			held = WITNESS; hold = false; ok = false; meta = 0; slot = 0;

			/* decide_release, run once and at any time: a refusal changes nothing. */
release:		load(META, r);
			if
			:: again || ((r & ~TAG) != HELD && !NO_RELEASE_CHECK) -> goto done
			:: else
			fi;
			change(CLEAR, META, HELD, FULL, _);
			/* The gate takes a reference to put, and for that moment the page looks live. */
			change(ADD, REFCOUNT, 1, RELAXED, _);
			change(XCHG, REFCOUNT, 0, FULL, _);
			again = true; released = WITNESS;
			when(!NO_SECOND_FREE, goto free)
		:: else
		fi;
		in_allocator = true; meta = 0; hold = false; ok = false; again = false;
		store(LISTED, true);
done:		halt()
	}
}

#define FREED_MAPPED (in_allocator && IS_OURS(NEWEST(PTE)))

init
{
	bool unnoticed_page, unnoticed_tail, escaped_page, escaped_tail, accused_page, accused_tail;
	bool miscounted, displaced;

	atomic {
		read_switches();
		if :: block = true :: true fi;
		if :: !REFILL -> correct = true :: !REUSE fi;
		if
		:: NEWEST(META) = TAG_FREED
		:: !REFILL -> NEWEST(META) = TAG_UNKNOWN
		:: !REFILL -> tail = true; NEWEST(META) = (NO_TAIL_TAG -> TAG_FREED : TAG_LIVE_TAIL)
		:: !REFILL -> tail = true; NEWEST(META) = TAG_UNKNOWN
		fi;
		if
		:: NEWEST(REFCOUNT) = 1
		:: block && !correct && !REFILL && NEWEST(META) == TAG_FREED ->
			/* An earlier free was held, so this map races with the release. */
			quarantined = true;
			NEWEST(META) = TAG_FREED | HELD
		fi;
		/*
		 * With REFILL an earlier PTE has just been zapped, and its mapping is still there.
		 */
		when(REFILL, NEWEST(SLOT) = FILLED; NEWEST(META) = NEWEST(META) + MAPPING_ONE);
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
		assert_not(unnoticed_page, !block && FREED_MAPPED && !reported && !tail);
		assert_not(unnoticed_tail, !block && FREED_MAPPED && !reported && tail);
		assert_not(escaped_page, block && FREED_MAPPED && !tail);
		assert_not(escaped_tail, block && FREED_MAPPED && tail);
		assert_not(accused_page, correct && reported && !tail);
		assert_not(accused_tail, correct && reported && tail);
		assert_not(miscounted, (NEWEST(META) & (MAPPINGS | PENDING)) != IS_OURS(NEWEST(SLOT)) * MAPPING_ONE);
		assert_not(displaced, NEWEST(PTE) & OTHER && !(NEWEST(SLOT) & OTHER));
		assert(!understated);

		/*
		 * With WITNESS these must fail, which shows that the properties above are not
		 * vacuous.
		 */
		assert(!refused);
		assert(!held);
		assert(!released);
		assert(!mapper_reported);
		assert(!freer_reported);
		assert(!caught_in_transit)
	}
}
