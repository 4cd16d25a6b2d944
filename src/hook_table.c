// SPDX-License-Identifier: GPL-2.0
#include "hook_table.h"

#define INSERT_PMD { "vmf_insert_pfn_pmd_prot", "vmf_insert_pfn_pmd" }
#define INSERT_PUD { "vmf_insert_pfn_pud_prot", "vmf_insert_pfn_pud" }

/* clang-format off */
const struct hook_spec hook_specs[DMG_HOOK_COUNT] = {
	[DMG_HOOK_CORE_FIRST] = { "core_first", GROUP_CORE, NEED_VITAL, {}, false },
	[DMG_HOOK_CORE_SECOND] = { "core_second", GROUP_CORE, NEED_VITAL, {}, false },
	[DMG_HOOK_CORE_THIRD] = { "core_third", GROUP_CORE, NEED_VITAL, {}, false },

	[DMG_HOOK_ALLOC] = { "page_alloc", GROUP_PAGES, NEED_VITAL, {}, false },
	[DMG_HOOK_FREE] = { "page_free", GROUP_PAGES, NEED_VITAL, {}, true },
	[DMG_HOOK_HUGETLB_FREE] = { "hugetlb_free", GROUP_PAGES, NEED_IF_EXISTS,
		{ "free_huge_folio", "free_huge_page" }, false },
	[DMG_HOOK_ONLINE] = { "memory_online", GROUP_PAGES, NEED_IF_EXISTS,
		{ "online_pages" }, false },

	[DMG_HOOK_SPACE_END] = { "mm_ended", GROUP_CPU, NEED_VITAL, { "exit_mmap" }, false },
	[DMG_HOOK_UNMAP] = { "unmapped", GROUP_CPU, NEED_VITAL, { "unmap_vmas" }, false },
	[DMG_HOOK_ZAP] = { "zapped", GROUP_CPU, NEED_VITAL, { "zap_page_range_single" }, false },
	[DMG_HOOK_ZAP_AREAS] = { "zapped_areas", GROUP_CPU, NEED_IF_EXISTS,
		{ "zap_page_range" }, false },
	[DMG_HOOK_SPLIT_PMD] = { "split_pmd", GROUP_CPU, NEED_IF_EXISTS,
		{ "__split_huge_pmd" }, false },
	[DMG_HOOK_SPLIT_PUD] = { "split_pud", GROUP_CPU, NEED_IF_EXISTS,
		{ "__split_huge_pud" }, false },
	/* The last step of dup_mmap, which is itself inlined, still holds the parent's lock. */
	[DMG_HOOK_FORK] = { "forked", GROUP_CPU, NEED_WANTED, { "ldt_dup_context" }, false },
	[DMG_HOOK_MOVE_EXIT] = { "move_exit", GROUP_CPU, NEED_WANTED,
		{ "move_page_tables" }, false },
	[DMG_HOOK_MOVE_ENTRY] = { "move_entry", GROUP_CPU, NEED_WANTED,
		{ "move_page_tables" }, false },
	[DMG_HOOK_APPLY] = { "apply_range", GROUP_CPU, NEED_WANTED,
		{ "__apply_to_page_range", "apply_to_page_range" }, false },
	[DMG_HOOK_REMAP_EXIT] = { "remap_exit", GROUP_CPU, NEED_WANTED,
		{ "remap_pfn_range" }, false },
	[DMG_HOOK_REMAP_ENTRY] = { "remap_entry", GROUP_CPU, NEED_WANTED,
		{ "remap_pfn_range" }, true },
	[DMG_HOOK_REMAP_INNER_EXIT] = { "remap_inner_exit", GROUP_CPU, NEED_IF_EXISTS,
		{ "remap_pfn_range_notrack" }, false },
	[DMG_HOOK_REMAP_INNER_ENTRY] = { "remap_inner_entry", GROUP_CPU, NEED_IF_EXISTS,
		{ "remap_pfn_range_notrack" }, true },
	[DMG_HOOK_INSERT_EXIT] = { "insert_exit", GROUP_CPU, NEED_WANTED, { "insert_pfn" }, false },
	[DMG_HOOK_INSERT_ENTRY] = { "insert_entry", GROUP_CPU, NEED_WANTED, { "insert_pfn" }, true },
	[DMG_HOOK_INSERT_PMD_EXIT] = { "insert_pmd_exit", GROUP_CPU, NEED_IF_EXISTS,
		INSERT_PMD, false },
	[DMG_HOOK_INSERT_PMD_ENTRY] = { "insert_pmd_entry", GROUP_CPU, NEED_IF_EXISTS,
		INSERT_PMD, true },
	[DMG_HOOK_INSERT_PUD_EXIT] = { "insert_pud_exit", GROUP_CPU, NEED_IF_EXISTS,
		INSERT_PUD, false },
	[DMG_HOOK_INSERT_PUD_ENTRY] = { "insert_pud_entry", GROUP_CPU, NEED_IF_EXISTS,
		INSERT_PUD, true },

	[DMG_HOOK_DOMAIN_FREE] = { "domain_freed", GROUP_IOMMU, NEED_VITAL,
		{ "iommu_domain_free" }, false },
	[DMG_HOOK_IOMMU_UNMAP] = { "iommu_unmapped", GROUP_IOMMU, NEED_VITAL,
		{ "__iommu_unmap" }, false },
	[DMG_HOOK_LIST_MAP_EXIT] = { "list_map_exit", GROUP_IOMMU, NEED_IF_EXISTS,
		{ "iommu_dma_map_sg" }, false },
	[DMG_HOOK_LIST_MAP_ENTRY] = { "list_map_entry", GROUP_IOMMU, NEED_IF_EXISTS,
		{ "iommu_dma_map_sg" }, false },
	[DMG_HOOK_IOMMU_MAP_EXIT] = { "iommu_map_exit", GROUP_IOMMU, NEED_VITAL,
		{ "__iommu_map" }, false },
	[DMG_HOOK_IOMMU_MAP_ENTRY] = { "iommu_map_entry", GROUP_IOMMU, NEED_VITAL,
		{ "__iommu_map" }, true },

	[DMG_HOOK_LSM_OPEN] = { "deny_open", GROUP_LSM, NEED_VITAL, { "file_open" }, false },
	[DMG_HOOK_LSM_MMAP] = { "deny_mmap", GROUP_LSM, NEED_VITAL, { "mmap_file" }, false },
	[DMG_HOOK_LSM_IOCTL] = { "deny_ioctl", GROUP_LSM, NEED_VITAL, { "file_ioctl" }, false },
	[DMG_HOOK_LSM_IOCTL_COMPAT] = { "deny_compat_ioctl", GROUP_LSM, NEED_IF_EXISTS,
		{ "file_ioctl_compat" }, false },

	[DMG_HOOK_GATE] = { "gate_question", GROUP_GATE, NEED_VITAL, {}, false },
};
/* clang-format on */
