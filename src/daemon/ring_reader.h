/* SPDX-License-Identifier: GPL-2.0 */
/* Reads a ring of the kernel's events. One stays in the ring until its record is written. */
#ifndef DMG_DAEMON_RING_READER_H
#define DMG_DAEMON_RING_READER_H

#include "daemon/enforcer.h"
#include "report.h"

#define ALL_EVENTS (1U << 20)

struct intake {
	struct reporter reporter;
	struct enforcer *enforcer; /* or NULL, if the programs that sent the events are gone */
	struct ring_buffer *ring;
	unsigned int events_left;
};

/* The reporter has its journal, policy and memory. The ring stays readable if the generation goes.
 */
int intake_open(struct intake *intake, const struct generation *generation);
void intake_close(struct intake *intake);

int intake_descriptor(const struct intake *intake);
void intake_drain(struct intake *intake, unsigned int most);

#endif
