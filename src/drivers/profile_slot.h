/* SPDX-License-Identifier: GPL-2.0 */
/* Attaches one profile to one of the monitor's slots: its rules, its probes and its counters. */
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

/* The slot's part of the pinned metadata, which outlives the daemon. */
struct pinned_slot *pinned_slot(const struct profile_slot *slot);
struct dmg_profile_state *slot_state(const struct profile_slot *slot);

/* The caller fills in all of `slot`, with the number of a free one. */
int slot_attach(struct profile_slot *slot, struct error *error);

/*
 * Keeps the mappings and tags that were tracked for this slot by `previous`, or if that is NULL by
 * the monitor's own instance. Fails unless they were tracked with the same rules, for the same load
 * of the driver.
 */
bool slot_resume(struct profile_slot *slot, const struct instance *previous);

/*
 * Frees the slot, and drops its mappings and tags. That runs the driver programs of `previous`, or
 * if that is NULL the monitor's own.
 */
void slot_clear(struct monitor *monitor, unsigned int number, const struct instance *previous);

/* The number of events that the profile has missed since it was attached or last reset. */
uint64_t slot_unhandled_losses(const struct profile_slot *slot);

/* Drops the profile's mappings and tags. Returns the number of missed events that this repairs. */
uint64_t slot_reset(struct profile_slot *slot);

struct dmg_rule_counter slot_counter(const struct profile_slot *slot, unsigned int rule);

#endif
