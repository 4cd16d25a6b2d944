/* SPDX-License-Identifier: GPL-2.0 */
/* Walks the real page tables, to make up for skipped hooks and to decide on suspects. */
#ifndef DMG_MONITOR_WALK_H
#define DMG_MONITOR_WALK_H

#include "monitor/monitor.h"

/* The events that hooks have missed, by what it takes to make up for them. */
struct walk_losses {
	uint64_t cpu_maps;
	uint64_t iommu_maps;
	uint64_t copies;
	uint64_t others;
	uint64_t total;	   /* of the above, each counted once */
	uint64_t cleanups; /* these cost no coverage */
};

struct walk_losses walk_losses(const struct monitor *monitor);

/* Whether coverage has been lost that no walk has made up for. */
bool walk_is_owed(const struct monitor *monitor);
bool walk_has_mended(const struct monitor *monitor, const struct walk_losses *losses);

/* Something was left for another walk, though this one did not fail. */
#define WALK_AGAIN 1

/*
 * Walks these parts (enum dmg_walk), adopting what it finds there, and any others that losses or
 * suspects call for. Returns 0, WALK_AGAIN or a negative errno.
 */
int monitor_walk(struct monitor *monitor, unsigned int parts);

#endif
