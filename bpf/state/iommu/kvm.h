/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A VM's second-stage table, as KVM's TDP MMU keeps it on x86-64. It is read and counted as one
 * more domain beside the IOMMUs', with guest physical addresses for iovas. KVM may be a module, so
 * the daemon finds the offsets.
 */
#ifndef DMG_STATE_IOMMU_KVM_H
#define DMG_STATE_IOMMU_KVM_H

#include "state/iommu/x86.h"

/* Added to the address of a struct kvm, in place of that of a struct iommu_domain. */
#define KVM_SPACE_TAG 1

#define ROOTS_TRIED 16

INLINE bool is_kvm_space(u64 address)
{
	return ARCH_WATCHES_KVM && address & KVM_SPACE_TAG;
}

INLINE u64 mm_of_vm(u64 space)
{
	return read_kernel_u64(space - KVM_SPACE_TAG + state.kvm.mm);
}

/*
 * A VM has further roots for SMM and for a nested guest, and invalid ones that no vCPU uses. RCU
 * keeps each alive. If the VM's end was missed, its list no longer links up.
 */
INLINE void kvm_open(struct iommu_table *table, u64 space)
{
	u64 head = space - KVM_SPACE_TAG + state.kvm.roots;
	u64 link = read_kernel_u64(head);

	/* A root may have come or gone between the two reads. */
	if (read_kernel_u64(link + sizeof(link)) != head)
		link = read_kernel_u64(head);
	if (read_kernel_u64(link + sizeof(link)) != head)
		return;
#pragma nounroll
	for (int i = 0; i < ROOTS_TRIED && link != head; i++) {
		u64 root = link - state.kvm.link;
		u32 role = read_kernel_s32(root + state.kvm.role);

		if (!(role & state.kvm.other_roles)) {
			x86_set_top(table, read_kernel_u64(root + state.kvm.spt),
				    role & DMG_KVM_ROLE_LEVEL);
			table->radix.other_present_bits = KVM_PRESENT | X86_IOMMU_PRESENT;
			return;
		}
		link = read_kernel_u64(link);
	}
}

#endif
