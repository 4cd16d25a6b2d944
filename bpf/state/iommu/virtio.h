/* SPDX-License-Identifier: GPL-2.0 */
/*
 * virtio-iommu's table is in the host, but the driver keeps a copy as an interval tree.
 *
 * A descent without the tree's lock can miss a node that a rotation moves, or stray into one that
 * was freed. So two descents must agree. For a hole they must have read the very same links, with
 * the lock free before, between and after: that path was then whole while nobody changed the tree.
 */
#ifndef DMG_STATE_IOMMU_VIRTIO_H
#define DMG_STATE_IOMMU_VIRTIO_H

#include "state/iommu/table.h"

#define MAX_TREE_DEPTH 40 /* enough for a million mappings */

/* The driver's configuration selects the interval tree, and with ACPI the parser of its VIOT. */
#define HAS_VIRTIO_TABLES                                   \
	(bpf_core_type_exists(struct interval_tree_node) && \
	 (bpf_core_type_exists(struct viot_iommu) || !bpf_core_type_exists(struct acpi_device)))

#define NODE_OFFSET(member) ((u64)bpf_core_field_offset(struct interval_tree_node, member))
#define TREE_NODE_HAS(member, ours) \
	(NODE_OFFSET(member) - NODE_OFFSET(rb.rb_right) == offsetof(struct tree_node, ours))

INLINE enum table_format virtio_format(void)
{
	if (!TREE_NODE_HAS(rb.rb_left, left) || !TREE_NODE_HAS(start, start) ||
	    !TREE_NODE_HAS(last, last))
		return TABLE_UNREADABLE;
	return READ_ONCE(state.virtio_iommu.known) ? TABLE_VIRTIO : TABLE_UNREADABLE;
}

/* The atomics keep the read of the lock in its place among those of the tree. */
INLINE void tree_note_lock(struct iommu_table *table)
{
	table->node.right = 0;
	atomic_fetch_or(&table->node.right, 0);
	if (bpf_probe_read_kernel(&table->node.right, sizeof(u32),
				  (void *)(table->tree.domain + state.virtio_iommu.lock)))
		table->node.right = 1;
	table->tree.locked |= atomic_fetch_or(&table->node.right, 0);
}

/* The trace is the pfn of an entry, or a hash of the path to a hole. */
INLINE int tree_descend(struct iommu_table *table, u64 iova)
{
	struct tree_node *node = &table->node;

	table->tree.trace = 0;
	table->tree.next = 0;
	if (bpf_probe_read_kernel(&node->right, sizeof(node->right),
				  (void *)(table->tree.domain + state.virtio_iommu.tree)))
		return PTE_IN_FLUX;

	u64 link = node->right;

#pragma nounroll
	for (int depth = 0; depth < MAX_TREE_DEPTH; depth++) {
		if (!link)
			return PTE_GONE;
		if (bpf_probe_read_kernel(node, sizeof(*node),
					  (void *)(link + NODE_OFFSET(rb.rb_right))))
			break;
		table->tree.trace = mix(table->tree.trace + node->start, link);
		if (iova < node->start) {
			table->tree.next = node->start;
			link = node->left;
		} else if (iova > node->last) {
			link = node->right;
		} else {
			if (bpf_probe_read_kernel(&node->right, sizeof(node->right),
						  (void *)(link + state.virtio_iommu.paddr)))
				break;
			table->tree.trace = (node->right + iova - node->start) >> PAGE_SHIFT;
			return PTE_PRESENT;
		}
	}
	return PTE_IN_FLUX;
}

INLINE u32 tree_result(const struct iommu_table *table, u32 status)
{
	return (u32)mix(0, table->tree.trace) + status;
}

/* A hole is reported from the page of the iova on. */
INLINE int virtio_read(struct iommu_table *table, u64 iova)
{
	table->tree.locked = 0;
	tree_note_lock(table);

	int status = tree_descend(table, iova);

	table->tree.first = tree_result(table, status);
	tree_note_lock(table);
	status = tree_descend(table, iova);
	if (table->tree.first != tree_result(table, status))
		status = PTE_IN_FLUX;
	if (status == PTE_GONE) {
		tree_note_lock(table);
		status = table->tree.locked ? PTE_IN_FLUX : PTE_GONE;
	}
	table->root = 0;
	table->pfn = table->tree.trace;
	set_extent(table, iova, PAGE_SIZE - 1);
	if (status == PTE_GONE)
		table->last = table->tree.next - 1;
	return status;
}

#endif
