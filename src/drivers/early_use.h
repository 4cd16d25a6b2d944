/* SPDX-License-Identifier: GPL-2.0 */
/* Finds out whether a driver was in use before its profile attached. */
#ifndef DMG_DRIVERS_EARLY_USE_H
#define DMG_DRIVERS_EARLY_USE_H

#include "monitor/monitor.h"
#include "profile/profile.h"

/* From now on the monitor counts the opens of these modules' devices that follow a load. */
void early_use_watch(struct monitor *monitor, const struct profile *profile);

struct early_uses {
	uint64_t changes[DMG_DRIVER_MODULES];
};

/* Profiles attach between these two. A module that loads meanwhile waits for the next round. */
void early_use_begin_round(struct monitor *monitor, struct early_uses *round);
void early_use_end_round(struct monitor *monitor, const struct early_uses *round);

/* Within a round. */
bool module_was_used_early(struct monitor *monitor, const char *module);

/* The files of a driver that were open when its profile attached, and still are. */
struct early_files {
	uint64_t *all;
	size_t count;
	bool are_unknown; /* they could not be listed */
};

void early_files_find(struct early_files *files, struct monitor *monitor,
		      const struct profile *profile);
void early_files_drop_closed(struct early_files *files, struct monitor *monitor,
			     const struct profile *profile);
void early_files_free(struct early_files *files);

#endif
