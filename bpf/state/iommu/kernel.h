/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The kernel's half of the CPU's table, which has the aliases that vmap() and vm_map_ram() make. It
 * is read and counted as one more domain beside the IOMMUs'.
 */
#ifndef DMG_STATE_IOMMU_KERNEL_H
#define DMG_STATE_IOMMU_KERNEL_H

#include "lib/task.h"
#include "state/iommu/kvm.h"
#include "state/iommu/x86.h"

/* In place of the address of a struct iommu_domain. No object lies there. */
#define KERNEL_SPACE (~0ULL << 12)

INLINE enum dmg_domain kind_of_domain(u64 address)
{
	if (is_kvm_space(address))
		return DMG_DOMAIN_KVM;
	return address == KERNEL_SPACE ? DMG_DOMAIN_KERNEL : DMG_DOMAIN_IOMMU;
}

/* Whether such a mapping's space has a struct domain. */
INLINE bool lies_in_a_domain(u32 kind)
{
	return kind == DMG_DOMAIN_IOMMU || kind >= DMG_DOMAIN_KERNEL;
}

/* Whether correct drivers unmap such an entry just after its page's free. */
INLINE bool may_be_brief(u32 kind)
{
	return kind == DMG_DOMAIN_IOMMU || kind == DMG_DOMAIN_KERNEL;
}

/* Whether the holder of such a mapping is whoever has an mm, and not whoever made the mapping. */
INLINE bool is_held_by_an_mm(u32 kind)
{
	return kind == DMG_DOMAIN_CPU || (ARCH_WATCHES_KVM && kind == DMG_DOMAIN_KVM);
}

INLINE u64 mm_of_mapping(const struct dmg_mapping *mapping)
{
	return mapping->domain == DMG_DOMAIN_CPU ? mapping->space : mm_of_vm(mapping->space);
}

/* The aliases that have got no slot lie in this range, which is empty until one has not. */
static struct {
	u64 below_top; /* the lowest address, negated, so that both only grow */
	u64 highest;
} slotless_aliases;

#define WIDENING_TRIES 8

INLINE void raise_to(u64 *bound, u64 value)
{
	for (int try = 0; try < WIDENING_TRIES; try++) {
		u64 seen = READ_ONCE(*bound);

		if (seen >= value || cmpxchg(bound, seen, value) == seen)
			break;
	}
}

/* On x86 every mm has the vmalloc range. arm64 has it in a table that only a symbol leads to. */
INLINE void kernel_open(struct iommu_table *table)
{
	x86_set_top(table, (u64)BPF_CORE_READ(current_task(), active_mm, pgd),
		    settings.layout.table_levels);
	table->radix.bias = 1ULL << ((table->radix.width - 1) & 63);
}

#endif
