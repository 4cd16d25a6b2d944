/* SPDX-License-Identifier: GPL-2.0 */
/* An IOMMU domain of one's own, through VFIO. Any failure ends the program. */
#ifndef GUEST_VFIO_H
#define GUEST_VFIO_H

#include "must.h"

#include <fcntl.h>
#include <linux/vfio.h>
#include <stdint.h>
#include <sys/ioctl.h>

struct vfio {
	int container;
	int group;
};

static inline struct vfio vfio_open(const char *group_path)
{
	struct vfio vfio = {
		.container = must(open("/dev/vfio/vfio", O_RDWR), "/dev/vfio/vfio"),
		.group = must(open(group_path, O_RDWR), group_path),
	};

	must(ioctl(vfio.group, VFIO_GROUP_SET_CONTAINER, &vfio.container), "set container");
	must(ioctl(vfio.container, VFIO_SET_IOMMU, VFIO_TYPE1v2_IOMMU), "set IOMMU");
	return vfio;
}

static inline void vfio_map(struct vfio vfio, uint64_t iova, void *memory, size_t size)
{
	struct vfio_iommu_type1_dma_map mapping = {
		.argsz = sizeof(mapping),
		.flags = VFIO_DMA_MAP_FLAG_READ | VFIO_DMA_MAP_FLAG_WRITE,
		.vaddr = (uintptr_t)memory,
		.iova = iova,
		.size = size,
	};

	must(ioctl(vfio.container, VFIO_IOMMU_MAP_DMA, &mapping), "map for DMA");
}

static inline void vfio_unmap(struct vfio vfio, uint64_t iova, size_t size)
{
	struct vfio_iommu_type1_dma_unmap range = { .argsz = sizeof(range),
						    .iova = iova,
						    .size = size };

	must(ioctl(vfio.container, VFIO_IOMMU_UNMAP_DMA, &range), "unmap for DMA");
}

#endif
