// SPDX-License-Identifier: GPL-2.0
/* Gates the functions that map a driver's pages, into a process or for a device. */
#include <linux/dma-mapping.h>

#include "internal.h"

/* pfn_t keeps its flags in the bits that an address would shift out. */
#define PLAIN_PFN(pfn) ((pfn) << PAGE_SHIFT >> PAGE_SHIFT)

static bool allows_map(unsigned long ip, enum dmg_map_function function, unsigned long target,
		       unsigned long address, unsigned long pfn, unsigned long bytes)
{
	enum dmg_verdict verdict = DMG_VERDICT_MORE;

	for (u64 start = 0; verdict == DMG_VERDICT_MORE; start += DMG_GATE_SLICE_PAGES) {
		unsigned long flags;
		struct dmg_request *request = begin_request(DMG_REQUEST_MAP, ip, &flags);

		request->map.function = function;
		request->map.target = target;
		request->map.address = address;
		request->map.pfn = pfn;
		request->map.pages = DIV_ROUND_UP(bytes, PAGE_SIZE);
		request->map.slice_start = start;
		verdict = ask(request);
		end_request(flags);
	}
	return verdict != DMG_VERDICT_NO;
}

/* (vma, address, pfn, size, ...) */
static bool allows_remap(struct ftrace_regs *fregs, unsigned long ip)
{
	return allows_map(ip, DMG_MAP_REMAP, ARGUMENT(0), ARGUMENT(1), ARGUMENT(2), ARGUMENT(3));
}

static bool allows_inner_remap(struct ftrace_regs *fregs, unsigned long ip)
{
	return allows_map(ip, DMG_MAP_REMAP_INNER, ARGUMENT(0), ARGUMENT(1), ARGUMENT(2),
			  ARGUMENT(3));
}

#ifdef HAVE_REMAP_ACTION
/* (vma, action). Until a stable release of 7.0 the second argument was a user address. */
static bool allows_remap_action(struct ftrace_regs *fregs, unsigned long ip)
{
	struct mmap_action *action = (struct mmap_action *)ARGUMENT(1);

	if (ARGUMENT(1) < TASK_SIZE_MAX)
		return allows_inner_remap(fregs, ip);
	return allows_map(ip, DMG_MAP_REMAP_INNER, ARGUMENT(0), action->remap.start,
			  action->remap.start_pfn, action->remap.size);
}
#endif

/* (vma, address, pfn, ...) */
static bool allows_insert(struct ftrace_regs *fregs, unsigned long ip)
{
	return allows_map(ip, DMG_MAP_INSERT, ARGUMENT(0), ARGUMENT(1), PLAIN_PFN(ARGUMENT(2)),
			  PAGE_SIZE);
}

/* (vma, address, page) */
static bool allows_page(struct ftrace_regs *fregs, unsigned long ip)
{
	return allows_map(ip, DMG_MAP_INSERT_PAGE, ARGUMENT(0), ARGUMENT(1),
			  page_to_pfn((struct page *)ARGUMENT(2)), PAGE_SIZE);
}

/* (vma, address, pages, pointer to their number) */
static bool allows_pages(struct ftrace_regs *fregs, unsigned long ip)
{
	struct page **pages = (struct page **)ARGUMENT(2);
	unsigned long count = *(unsigned long *)ARGUMENT(3);

	for (unsigned long i = 0; i < count; i++)
		if (!allows_map(ip, DMG_MAP_INSERT_PAGE, ARGUMENT(0), ARGUMENT(1) + i * PAGE_SIZE,
				page_to_pfn(pages[i]), PAGE_SIZE))
			return false;
	return true;
}

/* (fault). Nearly all are of a page in the cache of the mapped file. DAX has no page. */
static bool allows_fault(struct ftrace_regs *fregs, unsigned long ip)
{
	struct vm_fault *fault = (struct vm_fault *)ARGUMENT(0);
	struct vm_area_struct *vma = fault->vma;

	if (!vma->vm_file || !fault->page ||
	    page_folio(fault->page)->mapping == vma->vm_file->f_mapping ||
	    allows_map(ip, DMG_MAP_FAULT, (unsigned long)vma, fault->address,
		       page_to_pfn(fault->page), PAGE_SIZE))
		return true;
	/* The kernel now puts the handler's reference, which must not free a free page again. */
	if (page_count(fault->page) == 1)
		folio_ref_add(page_folio(fault->page), DMG_GATE_FAULT_REFERENCES);
	return false;
}

#ifdef CONFIG_X86_64
/* (pages, their number, ...) */
static bool allows_alias(struct ftrace_regs *fregs, unsigned long ip)
{
	struct page **pages = (struct page **)ARGUMENT(0);
	unsigned int count = ARGUMENT(1);

	/* vmap() rejects such a number before it reads the array. */
	if (count > totalram_pages())
		return true;
	for (unsigned int i = 0; i < count; i++)
		if (pages[i] &&
		    !allows_map(ip, DMG_MAP_ALIAS, 0, 0, page_to_pfn(pages[i]), PAGE_SIZE))
			return false;
	return true;
}

static void *refuse_with_null(void)
{
	return NULL;
}
#endif

/* (fault, pfn, ...) */
static bool allows_huge(struct ftrace_regs *fregs, unsigned long ip, unsigned long bytes)
{
	struct vm_fault *fault = (struct vm_fault *)ARGUMENT(0);

	return allows_map(ip, DMG_MAP_INSERT_HUGE, (unsigned long)fault->vma,
			  ALIGN_DOWN(fault->address, bytes), PLAIN_PFN(ARGUMENT(1)), bytes);
}

static bool allows_pmd(struct ftrace_regs *fregs, unsigned long ip)
{
	return allows_huge(fregs, ip, PMD_SIZE);
}

static bool allows_pud(struct ftrace_regs *fregs, unsigned long ip)
{
	return allows_huge(fregs, ip, PUD_SIZE);
}

/* (domain, iova, physical address, size, ...) */
static bool allows_iommu_map(struct ftrace_regs *fregs, unsigned long ip)
{
	return allows_map(ip, DMG_MAP_IOMMU, ARGUMENT(0), ARGUMENT(1), PHYS_PFN(ARGUMENT(2)),
			  ARGUMENT(3));
}

/* (domain, iova, size, ...) */
static bool tell_iommu_unmap(struct ftrace_regs *fregs, unsigned long ip)
{
	enum dmg_verdict verdict = DMG_VERDICT_MORE;

	for (u64 done = 0; verdict == DMG_VERDICT_MORE;) {
		unsigned long flags;
		struct dmg_request *request = begin_request(DMG_REQUEST_IOMMU_UNMAP, ip, &flags);

		request->unmap.domain = ARGUMENT(0);
		request->unmap.iova = ARGUMENT(1);
		request->unmap.bytes = ARGUMENT(2);
		request->unmap.done = done;
		verdict = ask(request);
		done = request->unmap.done;
		end_request(flags);
	}
	return true;
}

/* Only such a list is padded. */
static bool crosses_boundary(struct device *device, struct scatterlist *list, int segments)
{
	struct scatterlist *segment;
	u64 bytes = 0;
	int i;

	for_each_sg(list, segment, segments, i) {
		bytes += PAGE_ALIGN(offset_in_page(segment->offset) + (u64)segment->length);
		if (bytes > dma_get_seg_boundary(device))
			return true;
	}
	return false;
}

/* (device, list, segments, ...) */
static bool tell_list_map(struct ftrace_regs *fregs, unsigned long ip)
{
	struct dmg_request *request;
	unsigned long flags;

	if (!crosses_boundary((void *)ARGUMENT(0), (void *)ARGUMENT(1), (int)ARGUMENT(2)))
		return true;
	request = begin_request(DMG_REQUEST_LIST_MAP, ip, &flags);
	request->list.device = ARGUMENT(0);
	request->list.first = ARGUMENT(1);
	ask(request);
	end_request(flags);
	return true;
}

static int refuse_with_error(void)
{
	return -EFAULT;
}

static vm_fault_t refuse_with_sigbus(void)
{
	return VM_FAULT_SIGBUS;
}

struct gated gated_maps[] = {
	{ "remap_pfn_range", allows_remap, refuse_with_error },
	{ "remap_pfn_range_notrack", allows_inner_remap, refuse_with_error },
#ifdef HAVE_REMAP_ACTION
	{ "remap_pfn_range_complete", allows_remap_action, refuse_with_error },
#endif
	{ "insert_pfn", allows_insert, refuse_with_sigbus },
	{ "vm_insert_page", allows_page, refuse_with_error },
	{ "vm_insert_pages", allows_pages, refuse_with_error },
	{ "finish_fault", allows_fault, refuse_with_sigbus },
	{ "vmf_insert_pfn_pmd", allows_pmd, refuse_with_sigbus },
	{ "vmf_insert_pfn_pmd_prot", allows_pmd, refuse_with_sigbus },
	{ "vmf_insert_pfn_pud", allows_pud, refuse_with_sigbus },
	{ "vmf_insert_pfn_pud_prot", allows_pud, refuse_with_sigbus },
#ifdef CONFIG_X86_64
	{ "vmap", allows_alias, refuse_with_null },
	{ "vm_map_ram", allows_alias, refuse_with_null },
#endif
	{ "__iommu_map", allows_iommu_map, refuse_with_error },
	{ "iommu_map_nosync", allows_iommu_map, refuse_with_error },
	{ "__iommu_unmap", tell_iommu_unmap, NULL },
	{ "iommu_dma_map_sg", tell_list_map, NULL },
	{},
};
