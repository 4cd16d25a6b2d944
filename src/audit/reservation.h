/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The kernel hands out the page that was freed last, so loading the audit's program would take the
 * very pages that dangle: it would hide them, and lie where a process can write. The ballast takes
 * them first, as pipe buffers that nobody reads, and gives them back before the walk.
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
