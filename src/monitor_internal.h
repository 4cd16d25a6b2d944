/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of the monitor share. */
#ifndef DMG_MONITOR_INTERNAL_H
#define DMG_MONITOR_INTERNAL_H

#include "monitor.h"
#include "ram.h"

/* It needs the types above. */
#include "dmguard.skel.h"

struct monitor {
	struct dmguard_bpf *bpf;
	struct dmguard_bpf *driver_bpf;
	struct bpf_link *module_links[2];
	int excerpt; /* a file with the kernel's types that the programs use */
	struct hooks hooks;
	struct bpf_link *iterators[ITERATOR_COUNT];
	struct ram ram;
	uint64_t failed_walks;
};

/* Opens the programs, to be relocated by the excerpt. Returns NULL without memory. */
struct dmguard_bpf *monitor_open_programs(const struct monitor *monitor);

/* Between opening and loading: sets the constants, the sizes of the tables and the hooks. */
int monitor_configure(struct monitor *monitor, const struct kernel *kernel,
		      const struct policy *policy, enum dmg_mode mode);

/* Between loading and attaching: fills the tables and opens the iterators. */
int monitor_prepare(struct monitor *monitor);

/* The programs of profiles and their maps take room only once a profile has a driver. */
void driver_programs_leave_out(struct dmguard_bpf *bpf);
bool driver_programs_own(const struct bpf_map *map);

#endif
