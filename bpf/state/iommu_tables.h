/* SPDX-License-Identifier: GPL-2.0 */
/* Looks up an iova in the IOMMU page tables whose format is known: Intel VT-d and Arm SMMU. */
#ifndef DMG_STATE_IOMMU_TABLES_H
#define DMG_STATE_IOMMU_TABLES_H

#include "lib/arch.h"
#include "lib/globals.h"

#define MAX_TABLE_LEVELS 5
#define ENTRY_SHIFT	 3

#define VTD_TABLE_BITS	  9
#define VTD_PRESENT	  3
#define GENERIC_TOP_LEVEL 7ULL
#define SMMU_LEVELS	  4
#define SMMU_ADDRESS_MASK 0x0000fffffffff000ULL

enum table_format {
	TABLE_UNREADABLE,
	TABLE_CPU,
	TABLE_VTD,
	TABLE_GENERIC, /* VT-d's formats under the generic code that 6.19 brought */
	TABLE_SMMU,    /* plus the number of the driver */
};

/* What the real page table has for a mapping. Callers rely on this order. */
enum pte_status {
	PTE_GONE,
	PTE_REPLACED, /* by an ordinary mapping, as copy-on-write does */
	PTE_IN_FLUX,  /* absent, but the page table is being rewritten */
	PTE_UNREADABLE,
	PTE_PRESENT,
};

struct device_table {
	u64 top;
	u32 levels;
	u32 top_bits; /* iova bits that index the top level */
	u32 bits;
};

GLOBAL_FUNC u32 device_table_format(u64 domain);

/* The table's cookie points back at the driver's domain, which proves that the offsets fit. */
INLINE struct arm_lpae_io_pgtable *smmu_table(u64 domain, u32 driver)
{
	const volatile struct dmg_smmu_domain *offsets =
		&settings.layout.smmu[index_below(driver, DMG_SMMU_DRIVERS)];
	u64 outer = domain - offsets->domain;
	struct arm_lpae_io_pgtable *table =
		(void *)(read_kernel_u64(outer + offsets->table_ops) -
			 bpf_core_field_offset(struct arm_lpae_io_pgtable, iop.ops));

	return (u64)BPF_CORE_READ(table, iop.cookie) == outer ? table : NULL;
}

/* Whether these io_pgtable_ops belong to an SMMU, whose mappings the IOMMU hooks track already. */
INLINE bool is_smmu_table(u64 operations)
{
	if (!ARCH_HAS_SMMU || !bpf_core_type_exists(struct arm_lpae_io_pgtable))
		return false;

	u64 table = operations - bpf_core_field_offset(struct arm_lpae_io_pgtable, iop.ops);
	u64 outer = (u64)BPF_CORE_READ((struct arm_lpae_io_pgtable *)table, iop.cookie);

	for (u32 driver = 0; driver < DMG_SMMU_DRIVERS; driver++)
		if (settings.layout.smmu[driver].table_ops &&
		    read_kernel_u64(outer + settings.layout.smmu[driver].table_ops) == operations &&
		    device_table_format(outer + settings.layout.smmu[driver].domain) >= TABLE_SMMU)
			return true;
	return false;
}

INLINE enum table_format smmu_format(u64 domain)
{
	for (u32 driver = 0; driver < DMG_SMMU_DRIVERS; driver++) {
		struct arm_lpae_io_pgtable *table = smmu_table(domain, driver);

		if (table && BPF_CORE_READ(table, iop.fmt) <=
				     bpf_core_enum_value(enum io_pgtable_fmt, ARM_64_LPAE_S2))
			return TABLE_SMMU + driver;
	}
	return TABLE_UNREADABLE;
}

/* Recognizes the driver of a domain by the name of its iova_to_phys function. */
GLOBAL_FUNC u32 device_table_format(u64 domain)
{
	static const char vtd[32] = "intel_iommu_iova_to_phys";
	static const char second_stage[32] = "pt_iommu_vtdss_iova_to_phys";
	static const char first_stage[32] = "pt_iommu_x86_64_iova_to_phys";
	static const char smmu[32] = "arm_smmu_iova_to_phys";
	char name[32] = {};

	if (!bpf_core_type_exists(struct iommu_domain_ops))
		return TABLE_UNREADABLE;

	u64 translator = (u64)BPF_CORE_READ((struct iommu_domain *)domain, ops, iova_to_phys);

	bpf_snprintf(name, sizeof(name), "%ps", &translator, sizeof(translator));
	if (ARCH_HAS_SMMU && bpf_core_type_exists(struct arm_lpae_io_pgtable) &&
	    !bpf_strncmp(name, sizeof(name), smmu))
		return smmu_format(domain);
	if (ARCH_HAS_VTD && !bpf_strncmp(name, sizeof(name), vtd))
		return TABLE_VTD;
	if (ARCH_HAS_VTD && (!bpf_strncmp(name, sizeof(name), second_stage) ||
			     !bpf_strncmp(name, sizeof(name), first_stage)))
		return TABLE_GENERIC;
	return TABLE_UNREADABLE;
}

INLINE struct device_table find_device_table(u64 domain, u32 format)
{
	if (ARCH_HAS_VTD && format == TABLE_VTD && bpf_core_field_exists(struct dmar_domain, pgd)) {
		struct dmar_domain *vtd =
			(void *)(domain - bpf_core_field_offset(struct dmar_domain, domain));

		return (struct device_table){ (u64)BPF_CORE_READ(vtd, pgd),
					      BPF_CORE_READ(vtd, agaw) + 2, VTD_TABLE_BITS,
					      VTD_TABLE_BITS };
	}
	/* Both stages keep the top of their table at the same place. */
	if (ARCH_HAS_VTD && format == TABLE_GENERIC &&
	    bpf_core_type_exists(struct pt_iommu_vtdss)) {
		u64 top = BPF_CORE_READ((struct pt_iommu_vtdss *)domain,
					vtdss_pt.common.top_of_table);

		return (struct device_table){ top & ~GENERIC_TOP_LEVEL,
					      (top & GENERIC_TOP_LEVEL) + 1, VTD_TABLE_BITS,
					      VTD_TABLE_BITS };
	}
	if (ARCH_HAS_SMMU && format >= TABLE_SMMU &&
	    bpf_core_type_exists(struct arm_lpae_io_pgtable)) {
		struct arm_lpae_io_pgtable *table = smmu_table(domain, format - TABLE_SMMU);

		return (struct device_table){ (u64)BPF_CORE_READ(table, pgd),
					      SMMU_LEVELS - BPF_CORE_READ(table, start_level),
					      BPF_CORE_READ(table, pgd_bits),
					      BPF_CORE_READ(table, bits_per_level) };
	}
	return (struct device_table){};
}

/* On both architectures, the IOMMU marks a huge entry with the same bit as the CPU. */
GLOBAL_FUNC int device_pte_status(u64 domain, u32 format, u64 iova, u64 pfn)
{
	struct device_table table = find_device_table(domain, format);
	u64 address_mask = ARCH_HAS_SMMU ? SMMU_ADDRESS_MASK : settings.layout.address_mask;
	u64 base = table.top;
	u32 index_bits = table.top_bits;

	if (!base || table.levels > MAX_TABLE_LEVELS)
		return PTE_UNREADABLE;
	for (int level = MAX_TABLE_LEVELS - 1; level >= 0; level--) {
		if ((u32)level >= table.levels)
			continue;

		u64 shift = ENTRY_SHIFT + (u64)(level + 1) * table.bits;
		u64 entry = read_kernel_u64(
			base + ((iova >> shift & ((1ULL << index_bits) - 1)) << ENTRY_SHIFT));
		u64 target = entry & address_mask;

		if (!(entry & (ARCH_HAS_VTD ? VTD_PRESENT : 1)))
			break;
		if (!level || entry_is_huge(entry))
			return (target + (iova & ((1ULL << shift) - 1))) >> PAGE_SHIFT == pfn ?
				       PTE_PRESENT :
				       PTE_GONE;
		base = settings.layout.direct_map + target;
		index_bits = table.bits;
	}
	return PTE_GONE;
}

#endif
