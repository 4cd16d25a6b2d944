/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The variants, each chosen with spin -DNAME. Compiling a verifier takes far longer than running
 * it, so one that was built without the macro also reads the variant's bit from $SWITCHES.
 */
hidden int switches;

#define SWITCH(n)	((switches >> n) & 1)
#define read_switches() c_code { switches = getenv("SWITCHES") ? atoi(getenv("SWITCHES")) : 0; }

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
#ifndef CHECK_BEFORE_PENDING
#define CHECK_BEFORE_PENDING SWITCH(7)
#endif
#ifndef UNMARK_BEFORE_RECORD
#define UNMARK_BEFORE_RECORD SWITCH(8)
#endif
#ifndef DROP_BEFORE_ZAP
#define DROP_BEFORE_ZAP SWITCH(9)
#endif
#ifndef NO_REFCOUNT_CHECK
#define NO_REFCOUNT_CHECK SWITCH(10)
#endif
#ifndef NO_TAG_CHECK
#define NO_TAG_CHECK SWITCH(11)
#endif
#ifndef NO_FREED_TAG
#define NO_FREED_TAG SWITCH(12)
#endif
#ifndef NO_TAIL_TAG
#define NO_TAIL_TAG SWITCH(13)
#endif
#ifndef NO_WARN
#define NO_WARN SWITCH(14)
#endif
#ifndef NO_REREAD
#define NO_REREAD SWITCH(15)
#endif
#ifndef NO_CONFIRM
#define NO_CONFIRM SWITCH(16)
#endif
#ifndef NO_HOLD_ON_PENDING
#define NO_HOLD_ON_PENDING SWITCH(17)
#endif
#ifndef NO_RELEASE_CHECK
#define NO_RELEASE_CHECK SWITCH(18)
#endif
#ifndef NO_SECOND_FREE
#define NO_SECOND_FREE SWITCH(19)
#endif
#ifndef UNREADABLE
#define UNREADABLE SWITCH(20)
#endif
#ifndef SCAN
#define SCAN SWITCH(21)
#endif
#ifndef REFILL
#define REFILL SWITCH(22)
#endif
#ifndef FIX_UNMAP
#define FIX_UNMAP SWITCH(23)
#endif
#ifndef FIX_JUDGE
#define FIX_JUDGE SWITCH(24)
#endif
#ifndef WITNESS
#define WITNESS SWITCH(25)
#endif
#ifndef FIX_SCAN
#define FIX_SCAN SWITCH(26)
#endif
#ifndef NO_UNMAP
#define NO_UNMAP SWITCH(27)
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
