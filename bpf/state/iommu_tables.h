/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Looks up an iova in the real table of an IOMMU domain, without its locks: Intel VT-d, AMD-Vi,
 * Arm SMMU or virtio-iommu.
 *
 * An answer was true at some moment since the table was opened, unless the kernel has meanwhile
 * freed the domain, or unmapped and freed the part of the table that the iova lies in. So open the
 * table again for each run of a program, and before an entry is held against anybody.
 */
#ifndef DMG_STATE_IOMMU_TABLES_H
#define DMG_STATE_IOMMU_TABLES_H

#include "state/iommu/kernel.h"
#include "state/iommu/smmu.h"
#include "state/iommu/virtio.h"
#include "state/iommu/x86.h"

#define IOMMU_DOMAIN_PAGING 1

/* Whether the domain translates by a table that iommu_map() fills. */
INLINE bool iommu_domain_is_paging(u64 domain)
{
	return bpf_core_type_exists(struct iommu_domain_ops) &&
	       BPF_CORE_READ((struct iommu_domain *)domain, type) & IOMMU_DOMAIN_PAGING;
}

/* The name of a module may follow that of the function. */
#define IS_NAMED(name, function)                                  \
	({                                                        \
		static const char wanted[32] = function;          \
		!bpf_strncmp(name, sizeof(function) - 1, wanted); \
	})

/*
 * Recognizes the driver of a domain by the name of its iova_to_phys function, which is slow. A
 * domain can become readable later: an SMMU's when it is first attached, and virtio-iommu's when
 * the daemon has seen the module.
 */
GLOBAL_FUNC u32 iommu_table_format(u64 domain)
{
	char name[32] = {};

	if (!iommu_domain_is_paging(domain))
		return TABLE_UNREADABLE;

	u64 translator = (u64)BPF_CORE_READ((struct iommu_domain *)domain, ops, iova_to_phys);

	bpf_snprintf(name, sizeof(name), "%ps", &translator, sizeof(translator));
	if (HAS_VTD_TABLES && IS_NAMED(name, "intel_iommu_iova_to_phys"))
		return TABLE_VTD;
	if (HAS_AMD_TABLES && IS_NAMED(name, "amd_iommu_iova_to_phys"))
		return amd_format(domain);
	if (HAS_GENERIC_TABLES && generic_top_fits()) {
		if (IS_NAMED(name, "pt_iommu_amdv1_iova_to_phys"))
			return TABLE_GENERIC_AMD_V1;
		if (IS_NAMED(name, "pt_iommu_vtdss_iova_to_phys") ||
		    IS_NAMED(name, "pt_iommu_x86_64_iova_to_phys"))
			return TABLE_GENERIC;
	}
	if (HAS_SMMU_TABLES && IS_NAMED(name, "arm_smmu_iova_to_phys"))
		return smmu_format(domain);
	if (HAS_VIRTIO_TABLES && IS_NAMED(name, "viommu_iova_to_phys"))
		return virtio_format();
	return TABLE_UNREADABLE;
}

/* Reads the root and the depth from the domain. Returns false if it has no table. */
GLOBAL_FUNC int iommu_table_open(struct iommu_table *table, u64 domain, u32 format)
{
	if (!table)
		return false;
	*table = (struct iommu_table){ .format = format };
	if (ARCH_WATCHES_ALIASES && format == TABLE_CPU) {
		kernel_open(table);
	} else if (ARCH_WATCHES_KVM && format == TABLE_KVM) {
		kvm_open(table, domain);
	} else if (HAS_VTD_TABLES && format == TABLE_VTD) {
		vtd_open(table, domain);
	} else if (HAS_GENERIC_TABLES &&
		   (format == TABLE_GENERIC || format == TABLE_GENERIC_AMD_V1)) {
		generic_open(table, domain);
	} else if (HAS_AMD_TABLES && format == TABLE_AMD_V1) {
		amd_v1_open(table, domain);
	} else if (HAS_AMD_TABLES && (format == TABLE_AMD_V2 || format == TABLE_AMD_V2_5_LEVELS)) {
		amd_v2_open(table, domain);
	} else if (HAS_SMMU_TABLES && format >= TABLE_SMMU) {
		smmu_open(table, domain);
	} else if (HAS_VIRTIO_TABLES && format == TABLE_VIRTIO) {
		table->tree.domain = domain;
		return true;
	}
	if (table->root && table->levels <= MAX_IOMMU_LEVELS)
		return true;
	table->levels = 0;
	return false;
}

/*
 * Returns PTE_PRESENT with the pfn, PTE_GONE, or PTE_IN_FLUX if there is no telling just now. The
 * extent is then that of the page.
 */
GLOBAL_FUNC int iommu_table_read(struct iommu_table *table, u64 iova)
{
	if (!table)
		return PTE_IN_FLUX;
	if (HAS_VIRTIO_TABLES && table->format == TABLE_VIRTIO)
		return virtio_read(table, iova);
	return radix_read(table, iova);
}

/*
 * For an entry that continues the one before it, in a domain of the DMA API: whether it may be
 * padding up to a boundary of 4 GiB. It then runs on to there, and another segment follows.
 */
INLINE bool runs_to_wide_boundary(struct iommu_table *table, u64 iova, u64 pfn)
{
	u64 last = (iova | 0xffffffffULL) + 1 - PAGE_SIZE;

	return iommu_table_read(table, last + PAGE_SIZE) == PTE_PRESENT &&
	       iommu_table_read(table, last) == PTE_PRESENT &&
	       table->pfn - pfn == (last - iova) >> PAGE_SHIFT;
}

/* Whether these io_pgtable_ops belong to an SMMU, whose mappings the IOMMU hooks track already. */
INLINE bool is_smmu_table(u64 operations)
{
	if (!HAS_SMMU_TABLES)
		return false;

	u64 table = operations - LPAE_OFFSET(iop.ops);
	u64 outer = (u64)BPF_CORE_READ((struct arm_lpae_io_pgtable *)table, iop.cookie);

	for (u32 driver = 0; driver < DMG_SMMU_DRIVERS; driver++)
		if (settings.layout.smmu[driver].table_ops &&
		    read_kernel_u64(outer + settings.layout.smmu[driver].table_ops) == operations &&
		    iommu_table_format(outer + settings.layout.smmu[driver].domain) >= TABLE_SMMU)
			return true;
	return false;
}

#endif
