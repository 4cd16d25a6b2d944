// SPDX-License-Identifier: GPL-2.0
#include "monitor/hook_table.h"

#include "gate.h"

#define VMA "vm_area_struct "

/* clang-format off */
#define CORE { { "bpf_strtoul", "" } }
#define IMPORT { { "dma_buf_map_attachment", "dma_buf_attachment" } }
#define IMPORT_UNLOCKED { { "dma_buf_map_attachment_unlocked", "dma_buf_attachment" } }
#define ATTACH { { "dma_buf_dynamic_attach", "dma_buf" } }
#define MOVE { { "move_page_tables", VMA "# " VMA "# #" }, \
	       { "move_page_tables", "pagetable_move_control", DMG_FORM_PACKED } }
#define REMAP { { "remap_pfn_range", VMA "# # #" } }
#define REMAP_INNER { { "remap_pfn_range_notrack", VMA "# # #" }, \
		      { "remap_pfn_range_complete", VMA "# # #" }, \
		      { "remap_pfn_range_complete", VMA "mmap_action", DMG_FORM_PACKED } }
#define INSERT { { "insert_pfn", VMA "# #" } }
#define INSERT_PMD { { "vmf_insert_pfn_pmd_prot", "vm_fault #" }, \
		     { "vmf_insert_pfn_pmd", "vm_fault #" } }
#define INSERT_PUD { { "vmf_insert_pfn_pud_prot", "vm_fault #" }, \
		     { "vmf_insert_pfn_pud", "vm_fault #" } }
#define LIST_MAP { { "iommu_dma_map_sg", "device scatterlist #" } }
#define IOMMU_MAP { { "iommu_map_nosync", "iommu_domain # # #" }, \
		    { "__iommu_map", "iommu_domain # # #" } }

const struct hook_spec hook_specs[DMG_HOOK_COUNT] = {
	[DMG_HOOK_CORE_FIRST] = { "core_first", GROUP_CORE, NEED_VITAL, CORE, false },
	[DMG_HOOK_CORE_SECOND] = { "core_second", GROUP_CORE, NEED_VITAL, CORE, false },
	[DMG_HOOK_CORE_THIRD] = { "core_third", GROUP_CORE, NEED_VITAL, CORE, false },

	[DMG_HOOK_ALLOC] = { "page_alloc", GROUP_PAGES, NEED_VITAL, { { "mm_page_alloc" } }, false },
	[DMG_HOOK_FREE] = { "page_free", GROUP_PAGES, NEED_VITAL, { { "mm_page_free" } }, true },
	[DMG_HOOK_HUGETLB_FREE] = { "hugetlb_free", GROUP_PAGES, NEED_IF_EXISTS,
		{ { "free_huge_folio", "folio" }, { "free_huge_page", "page" } }, false },
	[DMG_HOOK_ONLINE] = { "memory_online", GROUP_PAGES, NEED_IF_EXISTS,
		{ { "zone_for_pfn_range", "# # memory_group # #" } }, false },
	[DMG_HOOK_IMPORT] = { "buffer_imported", GROUP_PAGES, NEED_IF_EXISTS,
		IMPORT, false },
	[DMG_HOOK_IMPORT_ENTRY] = { "import_entry", GROUP_PAGES, NEED_IF_EXISTS, IMPORT, false },
	[DMG_HOOK_IMPORT_UNLOCKED] = { "buffer_imported_unlocked", GROUP_PAGES, NEED_IF_EXISTS,
		IMPORT_UNLOCKED, false },
	[DMG_HOOK_IMPORT_UNLOCKED_ENTRY] = { "import_unlocked_entry", GROUP_PAGES, NEED_IF_EXISTS,
		IMPORT_UNLOCKED, false },
	[DMG_HOOK_ATTACH_EXIT] = { "attach_exit", GROUP_PAGES, NEED_IF_EXISTS, ATTACH, false },
	[DMG_HOOK_ATTACH_ENTRY] = { "attach_entry", GROUP_PAGES, NEED_IF_EXISTS, ATTACH, false },

	[DMG_HOOK_SPACE_END] = { "mm_ended", GROUP_CPU, NEED_VITAL,
		{ { "exit_mmap", "mm_struct" } }, false },
	[DMG_HOOK_UNMAP] = { "unmapped", GROUP_CPU, NEED_VITAL,
		{ { "unmap_vmas", "mmu_gather * " VMA "# #" },
		  { "unmap_vmas", "mmu_gather unmap_desc", DMG_FORM_PACKED } }, false },
	[DMG_HOOK_ZAP] = { "zapped", GROUP_CPU, NEED_VITAL,
		{ { "zap_page_range_single", VMA "# #" }, { "zap_vma_range", VMA "# #" } }, false },
	[DMG_HOOK_ZAP_VMAS] = { "zapped_areas", GROUP_CPU, NEED_IF_EXISTS,
		{ { "zap_page_range", VMA "# #" } }, false },
	[DMG_HOOK_ZAP_BATCHED] = { "zapped_in_batch", GROUP_CPU, NEED_IF_EXISTS,
		{ { "zap_page_range_single_batched", "mmu_gather " VMA "# #" },
		  { "zap_vma_range_batched", "mmu_gather " VMA "# #" } }, false },
	[DMG_HOOK_SPLIT_PMD] = { "split_pmd", GROUP_CPU, NEED_IF_EXISTS,
		{ { "__split_huge_pmd", VMA "* #" } }, false },
	[DMG_HOOK_SPLIT_PUD] = { "split_pud", GROUP_CPU, NEED_IF_EXISTS,
		{ { "__split_huge_pud", VMA "* #" } }, false },
	/* On x86 the last step of dup_mmap, which may be inlined, still holds the parent's lock. */
	[DMG_HOOK_FORK] = { "forked", GROUP_CPU, NEED_WANTED,
		{ { "ldt_dup_context", "mm_struct mm_struct" },
		  { "copy_page_range", VMA VMA, DMG_FORM_PER_VMA } }, false },
	[DMG_HOOK_MOVE_EXIT] = { "move_exit", GROUP_CPU, NEED_WANTED, MOVE, false },
	[DMG_HOOK_MOVE_ENTRY] = { "move_entry", GROUP_CPU, NEED_WANTED, MOVE, false },
	[DMG_HOOK_APPLY] = { "apply_range", GROUP_CPU, NEED_WANTED,
		{ { "__apply_to_page_range", "mm_struct # #" },
		  { "apply_to_page_range", "mm_struct # #" } }, false },
	[DMG_HOOK_REMAP_EXIT] = { "remap_exit", GROUP_CPU, NEED_WANTED, REMAP, false },
	[DMG_HOOK_REMAP_ENTRY] = { "remap_entry", GROUP_CPU, NEED_WANTED, REMAP, true },
	[DMG_HOOK_REMAP_INNER_EXIT] = { "remap_inner_exit", GROUP_CPU, NEED_IF_EXISTS,
		REMAP_INNER, false },
	[DMG_HOOK_REMAP_INNER_ENTRY] = { "remap_inner_entry", GROUP_CPU, NEED_IF_EXISTS,
		REMAP_INNER, true },
	[DMG_HOOK_INSERT_EXIT] = { "insert_exit", GROUP_CPU, NEED_WANTED, INSERT, false },
	[DMG_HOOK_INSERT_ENTRY] = { "insert_entry", GROUP_CPU, NEED_WANTED, INSERT, true },
	[DMG_HOOK_INSERT_PMD_EXIT] = { "insert_pmd_exit", GROUP_CPU, NEED_IF_EXISTS,
		INSERT_PMD, false },
	[DMG_HOOK_INSERT_PMD_ENTRY] = { "insert_pmd_entry", GROUP_CPU, NEED_IF_EXISTS,
		INSERT_PMD, true },
	[DMG_HOOK_INSERT_PUD_EXIT] = { "insert_pud_exit", GROUP_CPU, NEED_IF_EXISTS,
		INSERT_PUD, false },
	[DMG_HOOK_INSERT_PUD_ENTRY] = { "insert_pud_entry", GROUP_CPU, NEED_IF_EXISTS,
		INSERT_PUD, true },
	[DMG_HOOK_INSERT_PAGE] = { "page_inserted", GROUP_CPU, NEED_WANTED,
		{ { "vm_insert_page", VMA "# page" } }, true },

	[DMG_HOOK_DOMAIN_FREE] = { "domain_freed", GROUP_IOMMU, NEED_VITAL,
		{ { "iommu_domain_free", "iommu_domain" } }, false },
	[DMG_HOOK_IOMMU_UNMAP] = { "iommu_unmapped", GROUP_IOMMU, NEED_VITAL,
		{ { "__iommu_unmap", "iommu_domain # #" } }, false },
	[DMG_HOOK_LIST_MAP_EXIT] = { "list_map_exit", GROUP_IOMMU, NEED_IF_EXISTS, LIST_MAP, false },
	[DMG_HOOK_LIST_MAP_ENTRY] = { "list_map_entry", GROUP_IOMMU, NEED_IF_EXISTS,
		LIST_MAP, false },
	[DMG_HOOK_IOMMU_MAP_EXIT] = { "iommu_map_exit", GROUP_IOMMU, NEED_VITAL, IOMMU_MAP, false },
	[DMG_HOOK_IOMMU_MAP_ENTRY] = { "iommu_map_entry", GROUP_IOMMU, NEED_VITAL, IOMMU_MAP, true },

	[DMG_HOOK_LSM_OPEN] = { "deny_open", GROUP_LSM, NEED_VITAL,
		{ { "bpf_lsm_file_open", "file" } }, false },
	[DMG_HOOK_LSM_MMAP] = { "deny_mmap", GROUP_LSM, NEED_VITAL,
		{ { "bpf_lsm_mmap_file", "file" } }, false },
	[DMG_HOOK_LSM_IOCTL] = { "deny_ioctl", GROUP_LSM, NEED_VITAL,
		{ { "bpf_lsm_file_ioctl", "file" } }, false },
	[DMG_HOOK_LSM_IOCTL_COMPAT] = { "deny_compat_ioctl", GROUP_LSM, NEED_IF_EXISTS,
		{ { "bpf_lsm_file_ioctl_compat", "file" } }, false },

	[DMG_HOOK_GATE] = { "gate_question", GROUP_GATE, NEED_VITAL,
		{ { DMG_GATE_TRACEPOINT } }, false },
};
/* clang-format on */

const char *const hook_witnesses[DMG_HOOK_COUNT] = {
	[DMG_HOOK_HUGETLB_FREE] = "hugetlb_fault",
	[DMG_HOOK_ONLINE] = "online_pages",
	[DMG_HOOK_IMPORT] = "dma_buf_export",
	[DMG_HOOK_IMPORT_UNLOCKED] = "dma_buf_vmap_unlocked",
	[DMG_HOOK_SPLIT_PMD] = "zap_huge_pmd",
	[DMG_HOOK_SPLIT_PUD] = "zap_huge_pud",
	[DMG_HOOK_REMAP_INNER_EXIT] = "remap_pfn_range_prepare",
	[DMG_HOOK_REMAP_INNER_ENTRY] = "remap_pfn_range_prepare",
	[DMG_HOOK_INSERT_PMD_EXIT] = "zap_huge_pmd",
	[DMG_HOOK_INSERT_PMD_ENTRY] = "zap_huge_pmd",
	[DMG_HOOK_INSERT_PUD_EXIT] = "zap_huge_pud",
	[DMG_HOOK_INSERT_PUD_ENTRY] = "zap_huge_pud",
	[DMG_HOOK_LIST_MAP_EXIT] = "iommu_dma_get_resv_regions",
	[DMG_HOOK_LIST_MAP_ENTRY] = "iommu_dma_get_resv_regions",
	[DMG_HOOK_LSM_IOCTL_COMPAT] = "security_file_ioctl_compat",
};
