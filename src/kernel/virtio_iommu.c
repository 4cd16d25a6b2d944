// SPDX-License-Identifier: GPL-2.0
#include "kernel/virtio_iommu.h"

#include <unistd.h>

#include "kernel/btf_types.h"
#include "kernel/kernel.h"
#include "kernel/modules.h"

#define MODULE "virtio_iommu"
#define DRIVER "/sys/bus/virtio/drivers/" MODULE

/* BPF takes a lock for free if its first word is 0. That is wrong with PREEMPT_RT or without SMP.
 */
static bool is_queued_spinlock(const struct btf *btf, __u32 type)
{
	static const char *const path[] = { "rlock", "raw_lock", "val" };
	struct member member = { .type = type };

	for (size_t i = 0; i < sizeof(path) / sizeof(*path); i++)
		if (!type_member(btf, member.type, path[i], &member) || member.bit_offset)
			return false;
	return true;
}

static __s32 distance(const struct member *from, const struct member *to)
{
	return (__s32)(to->bit_offset / 8) - (__s32)(from->bit_offset / 8);
}

static void read_offsets(const struct btf *btf, struct dmg_virtio_iommu *offsets)
{
	int outer = own_type_named(btf, "viommu_domain", BTF_KIND_STRUCT);
	int mapping = own_type_named(btf, "viommu_mapping", BTF_KIND_STRUCT);
	struct member domain, lock, tree, node, paddr;

	if (outer <= 0 || mapping <= 0 || !type_member(btf, outer, "domain", &domain) ||
	    !type_member(btf, outer, "mappings_lock", &lock) ||
	    !type_member(btf, outer, "mappings", &tree) ||
	    !type_member(btf, mapping, "iova", &node) ||
	    !type_member(btf, mapping, "paddr", &paddr))
		return;
	if (!is_queued_spinlock(btf, lock.type) ||
	    !type_is_struct(btf, tree.type, "rb_root_cached") ||
	    !type_is_struct(btf, node.type, "interval_tree_node"))
		return;
	offsets->lock = distance(&domain, &lock);
	offsets->tree = distance(&domain, &tree);
	offsets->paddr = distance(&node, &paddr);
	__atomic_store_n(&offsets->known, true, __ATOMIC_RELEASE);
}

void virtio_iommu_find_offsets(struct dmg_virtio_iommu *offsets, const char *btf_path)
{
	static const struct module_btfs no_files;
	auto_kernel struct kernel kernel = {};
	struct error error;
	struct btf *btf;

	if (offsets->known)
		return;

	/* A module that is still starting has no driver yet, and a built-in driver no module. */
	const char *module = module_load_id(MODULE) ? MODULE : NULL;

	if ((!module && access(DRIVER, F_OK)) || kernel_open_btf(&kernel, btf_path, &error) ||
	    module_open_btf(module, &no_files, kernel.btf, &btf, &error))
		return;
	read_offsets(btf, offsets);
	module_close_btf(btf, kernel.btf);
}
