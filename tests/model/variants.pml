/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The switches that select a model's variants, each set with spin -DNAME. Compiling pan.c takes far
 * longer than running it, so a build without the macro reads the switch's bit from $SWITCHES
 * instead.
 */
hidden int switches[2];

#define SWITCH(n) ((switches[n / 24] >> (n % 24)) & 1)
#define read_switches() c_code { \
	long long mask = getenv("SWITCHES") ? atoll(getenv("SWITCHES")) : 0; \
	switches[0] = mask & 0xffffff; \
	switches[1] = mask >> 24; \
}

/* map_free.pml */
#ifndef RELAX_PENDING
#define RELAX_PENDING SWITCH(0)
#endif
#ifndef RELAX_PUT
#define RELAX_PUT SWITCH(1)
#endif
#ifndef RELAX_TAG
#define RELAX_TAG SWITCH(2)
#endif
#ifndef RELAX_WARN
#define RELAX_WARN SWITCH(3)
#endif
#ifndef RELAX_REREAD
#define RELAX_REREAD SWITCH(4)
#endif
#ifndef RELAX_RECORD
#define RELAX_RECORD SWITCH(5)
#endif
#ifndef RELAX_UNMARK
#define RELAX_UNMARK SWITCH(6)
#endif
#ifndef RELAX_DROP
#define RELAX_DROP SWITCH(7)
#endif
#ifndef CHECK_BEFORE_PENDING
#define CHECK_BEFORE_PENDING SWITCH(8)
#endif
#ifndef UNMARK_BEFORE_RECORD
#define UNMARK_BEFORE_RECORD SWITCH(9)
#endif
#ifndef DROP_BEFORE_ZAP
#define DROP_BEFORE_ZAP SWITCH(10)
#endif
#ifndef NO_REFCOUNT_CHECK
#define NO_REFCOUNT_CHECK SWITCH(11)
#endif
#ifndef NO_TAG_CHECK
#define NO_TAG_CHECK SWITCH(12)
#endif
#ifndef NO_FREED_TAG
#define NO_FREED_TAG SWITCH(13)
#endif
#ifndef NO_TAIL_TAG
#define NO_TAIL_TAG SWITCH(14)
#endif
#ifndef NO_WARN
#define NO_WARN SWITCH(15)
#endif
#ifndef NO_REREAD
#define NO_REREAD SWITCH(16)
#endif
#ifndef REREAD_IF_PENDING
#define REREAD_IF_PENDING SWITCH(17)
#endif
#ifndef NO_CONFIRM
#define NO_CONFIRM SWITCH(18)
#endif
#ifndef NO_HOLD_ON_CLAIM
#define NO_HOLD_ON_CLAIM SWITCH(19)
#endif
#ifndef NO_HOLD_ON_PENDING
#define NO_HOLD_ON_PENDING SWITCH(20)
#endif
#ifndef NO_HOLD_ON_RETRACT
#define NO_HOLD_ON_RETRACT SWITCH(21)
#endif
#ifndef NO_RELEASE_CHECK
#define NO_RELEASE_CHECK SWITCH(22)
#endif
#ifndef NO_SECOND_FREE
#define NO_SECOND_FREE SWITCH(23)
#endif
#ifndef NO_GENERATION
#define NO_GENERATION SWITCH(24)
#endif
#ifndef BLIND_UNMAP
#define BLIND_UNMAP SWITCH(25)
#endif
#ifndef BLIND_JUDGE
#define BLIND_JUDGE SWITCH(26)
#endif
#ifndef NO_FRAME_CHECK
#define NO_FRAME_CHECK SWITCH(27)
#endif
#ifndef WARNED_NOT_BLOCKED
#define WARNED_NOT_BLOCKED SWITCH(28)
#endif
#ifndef UNREADABLE
#define UNREADABLE SWITCH(29)
#endif
#ifndef REFILL
#define REFILL SWITCH(30)
#endif
#ifndef NEW_CHUNK
#define NEW_CHUNK SWITCH(31)
#endif
#ifndef REUSE
#define REUSE SWITCH(32)
#endif
#ifndef WITNESS
#define WITNESS SWITCH(33)
#endif
#ifndef NO_UNMAP
#define NO_UNMAP SWITCH(34)
#endif

/* chunk.pml */
#ifndef NO_IDENTITY_CHECK
#define NO_IDENTITY_CHECK SWITCH(0)
#endif
#ifndef NO_DEAD_MARK
#define NO_DEAD_MARK SWITCH(1)
#endif
#ifndef STATE_COPIED_FIRST
#define STATE_COPIED_FIRST SWITCH(2)
#endif
#ifndef COUNT_AFTER_FILL
#define COUNT_AFTER_FILL SWITCH(3)
#endif
