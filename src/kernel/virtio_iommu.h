/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the layout of virtio-iommu's structures, which CO-RE cannot: its module may load later. */
#ifndef DMG_KERNEL_VIRTIO_IOMMU_H
#define DMG_KERNEL_VIRTIO_IOMMU_H

#include "layout.h"

/*
 * Fills in the offsets, which BPF programs may be reading, if the driver is there and has BTF.
 * That costs little if it is not, or if they are known already. `btf_path` may be NULL.
 */
void virtio_iommu_find_offsets(struct dmg_virtio_iommu *offsets, const char *btf_path);

#endif
