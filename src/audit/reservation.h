/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The kernel hands out the page that was freed last, so loading the audit's program would take the
 * very pages that dangle. That would hide them, and put the program where a process can write to
 * it. The reservation takes those pages first, as pipe buffers, and frees them before the walk.
 */
#ifndef DMG_AUDIT_RESERVATION_H
#define DMG_AUDIT_RESERVATION_H

#include "audit/cpus.h"

struct reservation {
	int pipe[2];
	struct cpus allowed;
};

/* Takes as much as it can get. The process stays on its CPU until the drop. */
void reservation_take(struct reservation *reservation);
void reservation_drop(struct reservation *reservation);

#endif
