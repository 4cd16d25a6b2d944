/* SPDX-License-Identifier: GPL-2.0 */
/* Moves this process between CPUs, of which there may be more than one cpu_set_t holds. */
#ifndef DMG_AUDIT_CPUS_H
#define DMG_AUDIT_CPUS_H

#include <errno.h>
#include <sched.h>

#define MAX_CPUS 8192

struct cpus {
	cpu_set_t sets[MAX_CPUS / CPU_SETSIZE];
};

static inline int cpus_get_affinity(struct cpus *cpus)
{
	return sched_getaffinity(0, sizeof(cpus->sets), cpus->sets) ? -errno : 0;
}

static inline int cpus_set_affinity(const struct cpus *cpus)
{
	return sched_setaffinity(0, sizeof(cpus->sets), cpus->sets) ? -errno : 0;
}

static inline int cpus_move_to(int cpu)
{
	struct cpus only = {};

	CPU_SET_S(cpu, sizeof(only.sets), only.sets);
	return cpus_set_affinity(&only);
}

#endif
