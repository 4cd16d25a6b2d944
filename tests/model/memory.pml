/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Weak memory. Each location keeps its stores in order, and each CPU knows how far it has seen.
 * A store, or a relaxed atomic, stays in the store buffer until a barrier drains it: until then
 * other CPUs may or may not see it. A load may also be served early, with any value that was
 * current since the CPU's last barrier. An atomic always acts on the newest value, so dropping a
 * barrier does not also drop atomicity.
 *
 * The includer defines LOCATIONS, CPUS and LOADS(cpu, location), which spares the states that
 * differ only in what nobody reads. A CPU is a process with a number, `cpu`, and a scratch
 * variable, `r`, that each access clears. Its body is atomic, so it yields at accesses only.
 */
#include "variants.pml"

#define DEPTH 12

#define STORED(l, i) stores[(l) * DEPTH + (i)]
#define NEWEST(l)    STORED(l, last[l])
#define SEEN(c, l)   seen[(c) * LOCATIONS + (l)]

#define RELAXED 0
#define FULL	1

mtype = { LOAD, STORE, ADD, OR, CLEAR, XCHG, CMPXCHG, BARRIER, DEPEND };

byte stores[LOCATIONS * DEPTH];
byte last[LOCATIONS];
byte drained[LOCATIONS];
byte seen[CPUS * LOCATIONS];
bool halted[CPUS];

/* The CPU's next access is a barrier, so it can never read a value older than the drained one. */
bool fenced[CPUS];

/* One process serves all accesses, because inlining them makes spin's pan.c slow to compile. */
chan request[CPUS] = [1] of { mtype, byte, byte, byte, bit };
chan reply[CPUS] = [0] of { bit };
byte who, old;

#define access(op, l, value, expected, order, result) \
	request[cpu]!op, l, value, expected, order; \
	fenced[cpu] = (order) == FULL && op != CMPXCHG; \
	r = 0; \
	reply[cpu]?_; \
	result = old; old = 0; who = 0

#define load(l, result)			   access(LOAD, l, 0, 0, RELAXED, result)
#define store(l, value)			   access(STORE, l, value, 0, RELAXED, _)
#define change(op, l, value, order, old)   access(op, l, value, 0, order, old)
#define cmpxchg(l, from, to, order, old)   access(CMPXCHG, l, to, from, order, old)
#define barrier()			   access(BARRIER, 0, 0, 0, FULL, _)
#define halt()				   halted[cpu] = true; fenced[cpu] = true; r = 0
/* The addresses of the loads that follow come from the load before, so they cannot run early. */
#define depend()			   access(DEPEND, 0, 0, 0, RELAXED, _)

inline perform()
{
	old = NEWEST(at);
	if
	:: op == ADD -> value = (old + value) & 255
	:: op == OR -> value = old | value
	:: op == CLEAR -> value = old & ~value
	:: else
	fi;
	if
	:: op == CMPXCHG && old != expected -> order = RELAXED /* a failed cmpxchg is no barrier */
	:: else -> last[at]++; assert(last[at] < DEPTH); NEWEST(at) = value
	fi;
	SEEN(who, at) = last[at]
}

/* Forgets the stores that no CPU can see any more, so that equal states look equal. */
inline forget(l)
{
	oldest = last[l];
	for (i : 0 .. CPUS - 1) {
		if
		:: halted[i] || ((fenced[i] || !LOADS(i, l)) && SEEN(i, l) < drained[l]) ->
			SEEN(i, l) = drained[l]
		:: else
		fi;
		oldest = (SEEN(i, l) < oldest -> SEEN(i, l) : oldest)
	}
	if
	:: oldest ->
		for (i : 0 .. last[l]) {
			STORED(l, i) = (i + oldest <= last[l] -> STORED(l, i + oldest) : 0)
		}
		for (i : 0 .. CPUS - 1) {
			SEEN(i, l) = SEEN(i, l) - oldest
		}
		last[l] = last[l] - oldest;
		drained[l] = (drained[l] > oldest -> drained[l] - oldest : 0)
	:: else
	fi
}

proctype memory()
{
	mtype op;
	byte at, value, expected, each, i, oldest;
	bit order;

end:	do
	:: atomic {
		if
		:: nempty(request[0]) -> who = 0
		:: nempty(request[1]) -> who = 1
		fi;
		request[who]?op, at, value, expected, order;
		do
		:: op == LOAD && SEEN(who, at) < last[at] -> SEEN(who, at)++
		:: break
		od;
		skip; /* a break may not land on a d_step */
		d_step {
			if
			:: op == LOAD -> assert(LOADS(who, at)); old = STORED(at, SEEN(who, at))
			:: op == BARRIER || op == DEPEND
			:: else -> perform()
			fi;
			for (each : 0 .. LOCATIONS - 1) {
				if
				:: !last[each]
				:: else ->
					if
					:: order == FULL && SEEN(who, each) > drained[each] ->
						drained[each] = SEEN(who, each)
					:: (order == FULL || op == DEPEND) && SEEN(who, each) < drained[each] ->
						SEEN(who, each) = drained[each]
					:: else
					fi;
					forget(each)
				fi
			}
			op = 0; at = 0; value = 0; expected = 0; order = 0;
			each = 0; i = 0; oldest = 0
		}
		reply[who]!true
	}
	od
}
