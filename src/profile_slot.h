/* SPDX-License-Identifier: GPL-2.0 */
/* One attached profile: its rules in the kernel, its probes and its counts. */
#ifndef DMG_PROFILE_SLOT_H
#define DMG_PROFILE_SLOT_H

#include "monitor.h"
#include "profile.h"

struct profile_slot {
	struct monitor *monitor;
	unsigned int number;
	struct rules rules;
	struct bpf_link *links[DMG_PROFILE_RULES][DMG_MOMENT_COUNT];
	bool gated[DMG_PROFILE_RULES];
	struct obstacle ungated; /* why a free or a map cannot be refused in block mode, if so */
};

/* The monitor, the number and the rules are set. The module is NULL for the kernel itself. */
int slot_attach(struct profile_slot *slot, const char *module, uint32_t flags,
		struct obstacle *obstacle);

/* Also drops what the profile knew. */
void slot_detach(struct profile_slot *slot);

/* The events that it missed since its knowledge was last begun. */
uint64_t slot_unsettled_losses(const struct profile_slot *slot);

/* Drops what it knows, and begins anew. Returns the missed events that this makes up for. */
uint64_t slot_begin_anew(struct profile_slot *slot);

struct dmg_rule_tally slot_tally(const struct profile_slot *slot, unsigned int rule);

#endif
