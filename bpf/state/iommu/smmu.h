/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the top of an Arm SMMU's table. */
#ifndef DMG_STATE_IOMMU_SMMU_H
#define DMG_STATE_IOMMU_SMMU_H

#include "state/iommu/radix.h"

#define SMMU_LEVELS 4

#define HAS_SMMU_TABLES (ARCH_HAS_SMMU && bpf_core_type_exists(struct arm_lpae_io_pgtable))

/* A run of members in struct arm_lpae_io_pgtable, which one read can fetch. */
struct smmu_top {
	u32 pgd_bits;
	u32 start_level;
	u32 bits_per_level;
	u32 padding;
	u64 pgd;
};

#define LPAE_OFFSET(member) ((u64)bpf_core_field_offset(struct arm_lpae_io_pgtable, member))
#define SMMU_TOP_HAS(member) \
	(LPAE_OFFSET(member) - LPAE_OFFSET(pgd_bits) == offsetof(struct smmu_top, member))

INLINE const volatile struct dmg_smmu_domain *smmu_offsets(u32 driver)
{
	return &settings.layout.smmu[index_below(driver, DMG_SMMU_DRIVERS)];
}

INLINE u64 smmu_table(u64 domain, u32 driver)
{
	const volatile struct dmg_smmu_domain *offsets = smmu_offsets(driver);

	return read_kernel_u64(domain - offsets->domain + offsets->table_ops) -
	       LPAE_OFFSET(iop.ops);
}

INLINE u32 smmu_format(u64 domain)
{
	if (!SMMU_TOP_HAS(start_level) || !SMMU_TOP_HAS(bits_per_level) || !SMMU_TOP_HAS(pgd))
		return TABLE_UNREADABLE;
	for (u32 driver = 0; driver < DMG_SMMU_DRIVERS; driver++) {
		struct arm_lpae_io_pgtable *table = (void *)smmu_table(domain, driver);

		/* The cookie points back at the driver's domain, which proves that the offsets fit.
		 */
		if ((u64)BPF_CORE_READ(table, iop.cookie) !=
			    domain - smmu_offsets(driver)->domain ||
		    BPF_CORE_READ(table, iop.fmt) >
			    bpf_core_enum_value(enum io_pgtable_fmt, ARM_64_LPAE_S2))
			continue;
		if ((s64)BPF_CORE_READ((struct iommu_domain *)domain, geometry.aperture_start) < 0)
			return TABLE_SMMU_UPPER + driver;
		return TABLE_SMMU + driver;
	}
	return TABLE_UNREADABLE;
}

INLINE void smmu_open(struct iommu_table *table, u64 domain)
{
	u64 lpae = smmu_table(domain, table->format - TABLE_SMMU);
	struct smmu_top top;

	bpf_probe_read_kernel(&top, sizeof(top), (void *)(lpae + LPAE_OFFSET(pgd_bits)));
	table->root = top.pgd;
	table->levels = SMMU_LEVELS - top.start_level;
	table->radix.bits = top.bits_per_level;
	table->radix.width = radix_shift(table, table->levels) + top.pgd_bits;
	if (table->format >= TABLE_SMMU_UPPER)
		table->radix.bias = 1ULL << (table->radix.width & 63);
}

#endif
