/* SPDX-License-Identifier: GPL-2.0 */
/* Reads IOMMU groups, which lead to every domain that a device uses. */
#ifndef DMG_LIB_IOMMU_GROUP_H
#define DMG_LIB_IOMMU_GROUP_H

#include "lib/task.h"

#define MAX_GROUP_DEVICES 64
#define BOUNDARY_OF_4_GIB 0xffffffffULL

#define HAS_IOMMU_GROUPS bpf_core_field_exists(struct iommu_group, default_domain)

/*
 * The group whose folder in /sys/kernel/iommu_groups the calling process has open, or NULL. The
 * descriptor does not keep the group alive, so ask again after reading from it.
 */
INLINE struct iommu_group *iommu_group_of_fd(int fd)
{
	if (!HAS_IOMMU_GROUPS)
		return NULL;

	struct file *file = file_of_fd(fd);
	struct kernfs_node *node = BPF_CORE_READ(file, f_inode, i_private);
	struct kobject *folder = BPF_CORE_READ(node, priv);
	struct iommu_group *group =
		(void *)folder - bpf_core_field_offset(struct iommu_group, kobj);

	if (!folder || BPF_CORE_READ(folder, sd) != node ||
	    BPF_CORE_READ(group, devices_kobj, parent) != folder)
		return NULL;
	return group;
}

/*
 * Whether the DMA API may pad scatterlists in this group's domain, as it does for a device whose
 * segments must not cross a narrow boundary. A group too large to search counts as padded.
 */
GLOBAL_FUNC int iommu_group_pads(u64 group)
{
	if (!HAS_IOMMU_GROUPS || !group)
		return false;

	u64 head = group + bpf_core_field_offset(struct iommu_group, devices);
	u64 link = head;

#pragma nounroll
	for (int i = 0; i < MAX_GROUP_DEVICES; i++) {
		link = read_kernel_u64(link);
		if (link == head)
			return false;

		struct group_device *member =
			(void *)(link - bpf_core_field_offset(struct group_device, list));
		u64 mask = BPF_CORE_READ(member, dev, dma_parms, segment_boundary_mask);

		/* A mask of 0 stands for no boundary. */
		if (mask - 1 < BOUNDARY_OF_4_GIB - 1)
			break;
	}
	return true;
}

#endif
