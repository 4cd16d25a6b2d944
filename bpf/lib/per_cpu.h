/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds a CPU's copy of a per-CPU kernel variable. That needs __per_cpu_offset[cpu], which we get
 * without BTF or a kernel symbol by comparing a per-CPU map's element with its per-CPU pointer.
 */
#ifndef DMG_LIB_PER_CPU_H
#define DMG_LIB_PER_CPU_H

#include "lib/globals.h"

/* The per-CPU pointer to the first counter. The daemon's first command saves it in the state. */
INLINE u64 read_counters_address(void)
{
	return read_kernel_u64(address_of(&counters) +
			       bpf_core_field_offset(struct bpf_array, pptrs));
}

INLINE u64 offset_of_copy(const void *first_counter)
{
	return first_counter ? address_of(first_counter) - state.counters_address : 0;
}

INLINE u64 cpu_offset(u32 cpu)
{
	u32 first = 0;

	return offset_of_copy(bpf_map_lookup_percpu_elem(&counters, &first, cpu));
}

INLINE u64 own_cpu_offset(void)
{
	u32 first = 0;

	return offset_of_copy(bpf_map_lookup_elem(&counters, &first));
}

#endif
