/* SPDX-License-Identifier: GPL-2.0 */
/* One attached profile: its rules in the kernel, its probes and its counts. */
#ifndef DMG_DRIVERS_PROFILE_SLOT_H
#define DMG_DRIVERS_PROFILE_SLOT_H

#include "monitor/monitor.h"
#include "profile/profile.h"

struct profile_slot {
	struct monitor *monitor;
	unsigned int number;
	struct rules rules;
	const struct profile *profile;
	uint32_t flags;
	uint64_t load_id; /* of the profile's module */
};

/* What outlasts the daemon. */
struct slot_note *slot_note(const struct profile_slot *slot);

/* All of the slot is set, and it is free. */
int slot_attach(struct profile_slot *slot, struct error *error);

/*
 * Goes on with what the slot knows, which the generation before, or else the monitor's own, has
 * kept up. Fails unless that was done by the same rules, for the same load of the driver.
 */
bool slot_resume(struct profile_slot *slot, const struct instance *previous);

/* Frees the slot, and drops what its profile knew. That needs the driver programs, or those before.
 */
void slot_clear(struct monitor *monitor, unsigned int number, const struct instance *previous);

/* The events that it missed since its knowledge was last begun. */
uint64_t slot_unhandled_losses(const struct profile_slot *slot);

/* Drops what it knows, and begins anew. Returns the missed events that this makes up for. */
uint64_t slot_reset(struct profile_slot *slot);

struct dmg_rule_counter slot_counter(const struct profile_slot *slot, unsigned int rule);

#endif
