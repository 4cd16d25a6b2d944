/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds a CPU's copy of a kernel variable. Every per-CPU variable of a CPU lies at one offset from
 * its address, and a per-CPU map shows that offset without BTF or any kernel symbol.
 */
#ifndef DMG_LIB_PER_CPU_H
#define DMG_LIB_PER_CPU_H

#include "lib/globals.h"

INLINE u64 offset_of_copy(const void *first_counter)
{
	if (!first_counter)
		return 0;
	return address_of(first_counter) -
	       read_kernel_u64(address_of(&counters) +
			       bpf_core_field_offset(struct bpf_array, pptrs));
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
