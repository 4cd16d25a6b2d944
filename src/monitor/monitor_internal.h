/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of the monitor share. */
#ifndef DMG_MONITOR_MONITOR_INTERNAL_H
#define DMG_MONITOR_MONITOR_INTERNAL_H

#include "kernel/ram.h"
#include "monitor/loader.h"
#include "monitor/monitor.h"

struct monitor {
	struct instance *instance;
	struct pinned_metadata *metadata; /* the generation's */
	char *shared_memory;
	size_t shared_bytes;
	struct dmg_own_state *own_state;
	size_t own_bytes;
	int iterators[ITERATOR_COUNT];
	int unmap_guard; /* until the generation before has gone */
	uint64_t failed_walks;
	enum resumption resumption;
	const char *rebuild_reason;
};

/* The monitor owns the generation. Returns NULL without memory. */
struct monitor *monitor_new(struct instance *instance);

/* Once the generation is loaded: maps its state, and opens the iterators. */
int monitor_connect(struct monitor *monitor);

/*
 * Between opening and loading: sets the constants, the tables and the hooks. The tables are those
 * of the donor, if there is one.
 */
int monitor_configure(struct monitor *monitor, struct dmguard_bpf *bpf, const struct kernel *kernel,
		      const struct policy *policy, const struct instance *previous);

/* Between loading and attaching: fills the tables. */
int monitor_prepare(struct monitor *monitor);

/* The programs of profiles and their maps take room only once a profile has a driver. */
void driver_programs_leave_out(struct dmguard_bpf *bpf);
bool driver_programs_own(const char *map);

#endif
