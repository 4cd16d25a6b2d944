/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every hook, and every kernel function name that differs between kernels. The hook ids, the BPF
 * programs, the kprobe dispatch and the daemon's table are all generated from this list: each
 * defines HOOK() and includes it. Hooks attach in this order, so the hook that ends a mapping or a
 * call comes before the one that begins it.
 *
 * HOOK(id, name, at, programs, group, need, ON(...), further members of struct hook_spec)
 *
 * name      Of its HOOK_BODY() in bpf/hooks/. Users see it in the status, so it stays.
 * at        ENTRY (fentry or a kprobe) or RETURN (fexit or a kretprobe). EXIT_MMAP is fexit, but a
 *           kprobe at entry, and so is FORK in its plain form. OWN has no HOOK_BODY(), but a
 *           program of that name with its own SEC().
 * programs  SINGLE, or BACKUP for a second program that runs when the kernel skips the first.
 * group     An enum hook_group. need is an enum hook_need. Both are in src/monitor/hook_table.h.
 * ON        { function, parameters, form } for each way that kernels have it; the first that fits
 *           is taken. A parameter is a struct that it points to, # for a number, or * for any
 *           pointer.
 */

/* clang-format off */
#define ON(...) .alternatives = { __VA_ARGS__ }
#define VMA "vm_area_struct "

/* struct hook_spec explains these. */
#define GATED .replaced_by_gate = true
#define CLEANUP .only_cleans_up = true
#define CPU_ENTRY GATED, .unpreempted = true

/* Functions that several hooks share. bpf/core/call.h explains ON_CORE. */
#define ON_CORE ON({ "bpf_strtoul", "" })
#define ON_IMPORT ON({ "dma_buf_map_attachment", "dma_buf_attachment" })
#define ON_IMPORT_UNLOCKED ON({ "dma_buf_map_attachment_unlocked", "dma_buf_attachment" })
#define ON_ATTACH ON({ "dma_buf_dynamic_attach", "dma_buf" })
#define ON_MOVE ON({ "move_page_tables", VMA "# " VMA "# #" }, \
	{ "move_page_tables", "pagetable_move_control", DMG_FORM_PACKED })
#define ON_REMAP ON({ "remap_pfn_range", VMA "# # #" })
#define ON_REMAP_INNER ON({ "remap_pfn_range_notrack", VMA "# # #" }, \
	{ "remap_pfn_range_complete", VMA "# # #" }, \
	{ "remap_pfn_range_complete", VMA "mmap_action", DMG_FORM_PACKED })
#define ON_INSERT_PMD ON({ "vmf_insert_pfn_pmd_prot", "vm_fault #" }, \
	{ "vmf_insert_pfn_pmd", "vm_fault #" })
#define ON_INSERT_PUD ON({ "vmf_insert_pfn_pud_prot", "vm_fault #" }, \
	{ "vmf_insert_pfn_pud", "vm_fault #" })
#define ON_LIST_MAP ON({ "iommu_dma_map_sg", "device scatterlist #" })
#define ON_IOMMU_MAP ON({ "iommu_map_nosync", "iommu_domain # # #" }, \
	{ "__iommu_map", "iommu_domain # # #" })

HOOK(CORE_FIRST, core_first, OWN, SINGLE, CORE, VITAL, ON_CORE, .unpreempted = true)
HOOK(CORE_SECOND, core_second, OWN, SINGLE, CORE, VITAL, ON_CORE, .unpreempted = true)
HOOK(CORE_THIRD, core_third, OWN, SINGLE, CORE, VITAL, ON_CORE, .unpreempted = true)

HOOK(ALLOC, page_alloc, OWN, SINGLE, PAGES, VITAL, ON({ "mm_page_alloc" }), GATED)
HOOK(FREE, page_free, OWN, SINGLE, PAGES, VITAL, ON({ "mm_page_free" }), GATED)
HOOK(BULK_ALLOC, bulk_allocated, RETURN, BACKUP, PAGES, WANTED,
     ON({ "__alloc_pages_bulk", "# # * # list_head *", DMG_FORM_WITH_LIST },
        { "alloc_pages_bulk_noprof", "# # * # list_head *", DMG_FORM_WITH_LIST },
        { "alloc_pages_bulk_noprof", "# # * # *" }), CLEANUP)
HOOK(HUGETLB_FREE, hugetlb_free, ENTRY, SINGLE, PAGES, IF_EXISTS,
     ON({ "free_huge_folio", "folio" },
        { "free_huge_page", "page" }), .expected_with = "hugetlb_fault", GATED)
HOOK(ONLINE, memory_online, RETURN, SINGLE, PAGES, IF_EXISTS,
     ON({ "zone_for_pfn_range", "# # memory_group # #" }), .expected_with = "online_pages")
HOOK(IMPORT, buffer_imported, RETURN, SINGLE, PAGES, IF_EXISTS,
     ON_IMPORT, .expected_with = "dma_buf_export")
HOOK(IMPORT_ENTRY, import_entry, ENTRY, SINGLE, PAGES, IF_EXISTS, ON_IMPORT)
HOOK(IMPORT_UNLOCKED, buffer_imported_unlocked, RETURN, SINGLE, PAGES, IF_EXISTS,
     ON_IMPORT_UNLOCKED, .expected_with = "dma_buf_vmap_unlocked")
HOOK(IMPORT_UNLOCKED_ENTRY, import_unlocked_entry, ENTRY, SINGLE, PAGES, IF_EXISTS,
     ON_IMPORT_UNLOCKED)
HOOK(ATTACH_EXIT, attach_exit, RETURN, SINGLE, PAGES, IF_EXISTS, ON_ATTACH)
/* new_owner_losses() takes IMPORT to ATTACH_ENTRY as a range, so keep the dma-buf hooks between. */
HOOK(ATTACH_ENTRY, attach_entry, ENTRY, SINGLE, PAGES, IF_EXISTS, ON_ATTACH)

HOOK(SPACE_END, mm_ended, EXIT_MMAP, BACKUP, CPU, VITAL, ON({ "exit_mmap", "mm_struct" }), CLEANUP)
HOOK(UNMAP, unmapped, RETURN, SINGLE, CPU, VITAL,
     ON({ "unmap_vmas", "mmu_gather * " VMA "# #" },
        { "unmap_vmas", "mmu_gather unmap_desc", DMG_FORM_PACKED }), CLEANUP)
HOOK(ZAP, zapped, RETURN, SINGLE, CPU, VITAL,
     ON({ "zap_page_range_single", VMA "# #" },
        { "zap_vma_range", VMA "# #" }), CLEANUP)
HOOK(ZAP_VMAS, zapped_areas, RETURN, SINGLE, CPU, IF_EXISTS,
     ON({ "zap_page_range", VMA "# #" }), CLEANUP)
HOOK(ZAP_BATCHED, zapped_in_batch, RETURN, SINGLE, CPU, IF_EXISTS,
     ON({ "zap_page_range_single_batched", "mmu_gather " VMA "# #" },
        { "zap_vma_range_batched", "mmu_gather " VMA "# #" }), CLEANUP)
HOOK(SPLIT_PMD, split_pmd, RETURN, SINGLE, CPU, IF_EXISTS,
     ON({ "__split_huge_pmd", VMA "* #" }), .expected_with = "zap_huge_pmd", CLEANUP)
HOOK(SPLIT_PUD, split_pud, RETURN, SINGLE, CPU, IF_EXISTS,
     ON({ "__split_huge_pud", VMA "* #" }), .expected_with = "zap_huge_pud", CLEANUP)
/*
 * dup_mmap() may be inlined. On x86 its last step, ldt_dup_context(), still has the parent's lock.
 */
HOOK(FORK, forked, FORK, BACKUP, CPU, WANTED,
     ON({ "ldt_dup_context", "mm_struct mm_struct" },
        { "copy_page_range", VMA VMA, DMG_FORM_PER_VMA }), .unpreempted = true)
HOOK(MOVE_EXIT, move_exit, RETURN, SINGLE, CPU, WANTED, ON_MOVE, CLEANUP)
HOOK(MOVE_ENTRY, move_entry, ENTRY, SINGLE, CPU, WANTED, ON_MOVE, .unpreempted = true)
HOOK(APPLY, apply_range, RETURN, SINGLE, CPU, WANTED,
     ON({ "__apply_to_page_range", "mm_struct # #" },
        { "apply_to_page_range", "mm_struct # #" }))
/*
 * A function with two users of ftrace costs a walk of them all, at each call. So insert_pfn() has
 * its exits on its two callers.
 */
HOOK(INSERT_MIXED_EXIT, insert_mixed_exit, RETURN, SINGLE, CPU, WANTED,
     ON({ "__vm_insert_mixed", VMA "# #" },
        { "vmf_insert_mixed", VMA "# #" }), CLEANUP)
/* Exits and entries alternate from here, for maps_were_skipped(). */
HOOK(REMAP_EXIT, remap_exit, RETURN, SINGLE, CPU, WANTED, ON_REMAP, CLEANUP)
HOOK(REMAP_ENTRY, remap_entry, ENTRY, BACKUP, CPU, WANTED, ON_REMAP, CPU_ENTRY)
HOOK(REMAP_INNER_EXIT, remap_inner_exit, RETURN, SINGLE, CPU, IF_EXISTS,
     ON_REMAP_INNER, .expected_with = "remap_pfn_range_prepare", CLEANUP)
HOOK(REMAP_INNER_ENTRY, remap_inner_entry, ENTRY, SINGLE, CPU, IF_EXISTS,
     ON_REMAP_INNER, .expected_with = "remap_pfn_range_prepare", CPU_ENTRY)
HOOK(INSERT_EXIT, insert_exit, RETURN, SINGLE, CPU, WANTED,
     ON({ "vmf_insert_pfn_prot", VMA "# #" }), CLEANUP)
HOOK(INSERT_ENTRY, insert_entry, ENTRY, BACKUP, CPU, WANTED,
     ON({ "insert_pfn", VMA "# #" }), CPU_ENTRY)
HOOK(INSERT_PMD_EXIT, insert_pmd_exit, RETURN, SINGLE, CPU, IF_EXISTS,
     ON_INSERT_PMD, .expected_with = "zap_huge_pmd", CLEANUP)
HOOK(INSERT_PMD_ENTRY, insert_pmd_entry, ENTRY, SINGLE, CPU, IF_EXISTS,
     ON_INSERT_PMD, .expected_with = "zap_huge_pmd", CPU_ENTRY)
HOOK(INSERT_PUD_EXIT, insert_pud_exit, RETURN, SINGLE, CPU, IF_EXISTS,
     ON_INSERT_PUD, .expected_with = "zap_huge_pud", CLEANUP)
HOOK(INSERT_PUD_ENTRY, insert_pud_entry, ENTRY, SINGLE, CPU, IF_EXISTS,
     ON_INSERT_PUD, .expected_with = "zap_huge_pud", CPU_ENTRY)
HOOK(INSERT_PAGE, page_inserted, RETURN, SINGLE, CPU, WANTED,
     ON({ "vm_insert_page", VMA "# page" }), GATED)
HOOK(INSERT_PAGES, pages_inserted, ENTRY, SINGLE, CPU, WANTED,
     ON({ "vm_insert_pages", VMA "# * *" }), GATED)
HOOK(FAULT, fault_finishing, ENTRY, BACKUP, CPU, WANTED, ON({ "finish_fault", "vm_fault" }), GATED)

HOOK(ALIAS_UNMAP, alias_unmapped, ENTRY, SINGLE, KERNEL, VITAL,
     ON({ "__vunmap_range_noflush", "# #" }), CLEANUP)
/* No walk can tell an alias from vmalloc's own memory, so none would mend a skip of these. */
HOOK(ALIAS_MAP, alias_mapped, RETURN, BACKUP, KERNEL, WANTED, ON({ "vmap", "* #" }), CLEANUP)
HOOK(RAM_ALIAS_MAP, ram_alias_mapped, RETURN, BACKUP, KERNEL, WANTED,
     ON({ "vm_map_ram", "* #" }), CLEANUP)

/* The end of a domain is the last chance to accuse the entries that wait in a grace. */
HOOK(DOMAIN_FREE, domain_freed, ENTRY, BACKUP, IOMMU, VITAL,
     ON({ "iommu_domain_free", "iommu_domain" }), CLEANUP)
/* A compiler may inline iommu_domain_free() here, as Debian's does in 6.1. */
HOOK(GROUP_FREE, group_freed, ENTRY, SINGLE, IOMMU, IF_EXISTS,
     ON({ "iommu_group_release", "kobject" }), CLEANUP)
HOOK(DEVICE_ATTACH, device_attached, RETURN, SINGLE, IOMMU, IF_EXISTS,
     ON({ "iommu_attach_device", "iommu_domain" }))
HOOK(GROUP_ATTACH, group_attached, RETURN, SINGLE, IOMMU, IF_EXISTS,
     ON({ "iommu_attach_group", "iommu_domain" }))
HOOK(IOMMU_UNMAP_EXIT, iommu_unmap_exit, OWN, SINGLE, IOMMU, VITAL, ON({ "unmap" }), CLEANUP)
HOOK(IOMMU_UNMAP, iommu_unmapped, ENTRY, SINGLE, IOMMU, VITAL,
     ON({ "__iommu_unmap", "iommu_domain # #" }), GATED, CLEANUP)
HOOK(LIST_MAP_EXIT, list_map_exit, RETURN, SINGLE, IOMMU, IF_EXISTS,
     ON_LIST_MAP, .expected_with = "iommu_dma_get_resv_regions", CLEANUP,
     .caller = "__dma_map_sg_attrs")
HOOK(LIST_MAP_ENTRY, list_map_entry, ENTRY, BACKUP, IOMMU, IF_EXISTS,
     ON_LIST_MAP, .expected_with = "iommu_dma_get_resv_regions", GATED)
HOOK(IOMMU_MAP_EXIT, iommu_map_exit, RETURN, SINGLE, IOMMU, VITAL, ON_IOMMU_MAP, CLEANUP,
     .beside_gate = "map")
HOOK(IOMMU_MAP_ENTRY, iommu_map_entry, ENTRY, BACKUP, IOMMU, VITAL, ON_IOMMU_MAP, GATED)

HOOK(LSM_OPEN, deny_open, OWN, SINGLE, LSM, VITAL, ON({ "bpf_lsm_file_open", "file" }))
HOOK(LSM_MMAP, deny_mmap, OWN, SINGLE, LSM, VITAL, ON({ "bpf_lsm_mmap_file", "file" }))
HOOK(LSM_IOCTL, deny_ioctl, OWN, SINGLE, LSM, VITAL, ON({ "bpf_lsm_file_ioctl", "file" }))
HOOK(LSM_IOCTL_COMPAT, deny_compat_ioctl, OWN, SINGLE, LSM, IF_EXISTS,
     ON({ "bpf_lsm_file_ioctl_compat", "file" }), .expected_with = "security_file_ioctl_compat")

HOOK(GATE, gate_question, OWN, SINGLE, GATE, VITAL, ON({ DMG_GATE_TRACEPOINT }))

/* These come last: they attach with KVM's module, and always on kprobes. See src/drivers/kvm.c. */
HOOK(VM_END, vm_ended, OWN, SINGLE, KVM, VITAL, ON({ "kvm_mmu_uninit_vm", "kvm" }), CLEANUP)
HOOK(SPTE, spte_changed, OWN, SINGLE, KVM, VITAL,
     ON({ "__handle_changed_spte", "kvm # # # # #" },
        { "__handle_changed_spte", "kvm kvm_mmu_page # # # #" },
        { "handle_changed_spte", "kvm # # # # #" }))
/* clang-format on */

#undef HOOK
