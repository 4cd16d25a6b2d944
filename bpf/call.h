/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How a hook calls the core.
 *
 * The kernel verifies and stores a program's functions once per program, and tracing programs of
 * different prototypes can neither share code nor tail-call each other. With the core in every hook
 * the monitor would take twice the time to start and twice the memory. So the core is a program of
 * its own, attached to the entry of the bpf_strtoul helper, and a hook calls it by calling that
 * helper with a secret in place of the flags. The helper rejects such flags and does nothing.
 */
#ifndef DMG_CALL_H
#define DMG_CALL_H

#include "work.h"

/* Runs the operation on the work area, here and now. Fails when every copy of the core is busy. */
INLINE bool call_core(struct work *work, enum operation operation)
{
	unsigned long unused = 0;

	WRITE_ONCE(work->operation, operation);
	bpf_strtoul((const char *)&unused, 1, settings.call_secret + work->index, &unused);
	if (READ_ONCE(work->operation) == OPERATION_NONE)
		return true;
	ordered_add(&state.unanswered_calls, 1);
	ring_bell(DMG_BELL_LOSS);
	return false;
}

/* Drops the records of a range. With ask_table, those that the CPU table still holds stay. */
INLINE u64 call_unmap(struct work *work, u64 space, u64 start, u64 end, bool ask_table)
{
	work->origin.space = space;
	cursor_set(work, start, end);
	work->cursor.ask_table = ask_table;
	call_core(work, OPERATION_UNMAP);
	return work->cursor.dropped;
}

INLINE u64 call_end_space(struct work *work, u64 space)
{
	work->origin.space = space;
	cursor_set(work, 0, ~0ULL);
	call_core(work, OPERATION_END_SPACE);
	return work->cursor.dropped;
}

#endif
