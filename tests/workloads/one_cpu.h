/* SPDX-License-Identifier: GPL-2.0 */
/* For programs that depend on the kernel's per-CPU lists of pages. Needs _GNU_SOURCE. */
#ifndef GUEST_ONE_CPU_H
#define GUEST_ONE_CPU_H

#include "must.h"

#include <sched.h>

static inline void move_to_cpu(int cpu)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	must(sched_setaffinity(0, sizeof(only), &only), "move to a CPU");
}

#endif
