// SPDX-License-Identifier: GPL-2.0
/* Mappings into a process, by each interface that the kernel offers a driver. */
#include <linux/dma-mapping.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "buggy.h"

/* Each area gets file offsets of its own, above any frame number. */
#define AREA_OFFSET_SHIFT 36

/* Shared by the pieces and copies of one mmap. */
struct area {
	refcount_t users;
	struct client *client;
	struct buffer *buffer;
	struct buggy_area request;
};

struct entry_writer {
	struct vm_area_struct *vma;
	struct buffer *buffer;
	const struct buggy_install *request;
};

static atomic64_t areas_prepared;

static call_site int buggy_map_by_remap(struct vm_area_struct *vma, struct buffer *buffer,
					const struct buggy_install *request)
{
	const struct buggy_span *span = &request->span;
	int error = 0;

	for (unsigned int done = 0, run; done < span->pages && !error; done += run) {
		run = buggy_contiguous_pages(buffer, span, done);
		error = remap_pfn_range(vma, request->address + done * PAGE_SIZE,
					buffer->pfns[span_index(span, done)], run * PAGE_SIZE,
					vma->vm_page_prot);
	}
	buffer->mapped_by = __func__;
	return error;
}

static int write_entry(pte_t *entry, unsigned long address, void *argument)
{
	const struct entry_writer *writer = argument;
	const struct buggy_install *request = writer->request;
	unsigned int index = span_index(&request->span, (address - request->address) >> PAGE_SHIFT);

	if (request->only_if_empty && !pte_none(*entry))
		return 0;
	set_pte(entry,
		pte_mkspecial(pfn_pte(writer->buffer->pfns[index], writer->vma->vm_page_prot)));
	return 0;
}

static call_site int buggy_map_by_writing_entries(struct vm_area_struct *vma, struct buffer *buffer,
						  const struct buggy_install *request)
{
	struct entry_writer writer = { vma, buffer, request };
	int error = apply_to_page_range(vma->vm_mm, request->address,
					request->span.pages * PAGE_SIZE, write_entry, &writer);

	buffer->mapped_by = __func__;
	return error;
}

static call_site int buggy_map_by_insert(struct vm_area_struct *vma, struct buffer *buffer,
					 const struct buggy_install *request)
{
	vm_fault_t fault = 0;
	int error = 0;

	for (unsigned int i = 0; i < request->span.pages && !error; i++) {
		unsigned long pfn = buffer->pfns[span_index(&request->span, i)];
		unsigned long address = request->address + i * PAGE_SIZE;

		if (request->api == BUGGY_INSERT_PAGE)
			error = vm_insert_page(vma, address, pfn_to_page(pfn));
		else if (request->api == BUGGY_INSERT_MIXED)
			fault = vmf_insert_mixed(vma, address, compat_pfn(pfn));
		else
			fault = vmf_insert_pfn(vma, address, pfn);
		if (fault & VM_FAULT_ERROR)
			error = -EFAULT;
	}
	buffer->mapped_by = __func__;
	return error;
}

static call_site int buggy_map_array(struct vm_area_struct *vma, struct buffer *buffer,
				     const struct buggy_span *span)
{
	int error;

	if (!buffer->page_list || span->same_page)
		return -EINVAL;
	error = vm_map_pages_zero(vma, buffer->page_list + span->first, span->pages);
	buffer->mapped_by = __func__;
	return error;
}

static call_site int buggy_map_in_one_call(struct vm_area_struct *vma, struct buffer *buffer,
					   const struct buggy_install *request)
{
	unsigned long pages = request->span.pages;
	int error;

	if (buffer->memory == BUGGY_BAR || request->span.same_page)
		return -EINVAL;
	error = vm_insert_pages(vma, request->address, buffer->page_list + request->span.first,
				&pages);
	buffer->mapped_by = __func__;
	return error;
}

static call_site int buggy_map_coherent(struct vm_area_struct *vma, struct buffer *buffer,
					const struct buggy_install *request)
{
	unsigned long file_offset = vma->vm_pgoff;
	int error;

	/* The DMA API takes the offset into the buffer from the area. */
	vma->vm_pgoff = request->span.first;
	error = dma_mmap_coherent(buggy_edu_device(), vma, buffer->kernel_address,
				  buffer->dma_address, buffer->pages * PAGE_SIZE);
	vma->vm_pgoff = file_offset;
	buffer->mapped_by = __func__;
	return error;
}

static call_site vm_fault_t buggy_map_huge(struct vm_fault *fault, struct buffer *buffer,
					   unsigned int index)
{
#ifdef CONFIG_TRANSPARENT_HUGEPAGE
	unsigned long pfn = buffer->pfns[round_down(index, HPAGE_PMD_NR)];
	vm_fault_t result;

	/* No fallback to small entries, so that a read proves a huge one. */
	if (!pmd_none(*fault->pmd) || !IS_ALIGNED(pfn, HPAGE_PMD_NR))
		return VM_FAULT_SIGBUS;
	result = vmf_insert_pfn_pmd(fault, compat_pfn(pfn), false);
	buffer->mapped_by = __func__;
	return result;
#else
	return VM_FAULT_SIGBUS;
#endif
}

static vm_fault_t return_page(struct vm_fault *fault, struct buffer *buffer, unsigned int index)
{
	fault->page = buffer->page_list[index];
	/* A page that the driver has claimed again would be its own to map. */
	if (!fault->page || test_bit(index, buffer->claimed))
		return VM_FAULT_SIGBUS;
	/* The next allocation forgets this reference, so a claim must make up for it. */
	if (!page_count(fault->page))
		buffer->references--;
	/* Not get_page(), which a kernel with checks stops at. */
	page_ref_inc(compound_head(fault->page));
	return 0;
}

static bool needs_mixed_area(enum buggy_api api)
{
	return api == BUGGY_INSERT_MIXED || api == BUGGY_INSERT_PAGE || api >= BUGGY_MAP_PAGES;
}

static bool maps_on_fault(enum buggy_api api)
{
	return api == BUGGY_INSERT_PFN || api == BUGGY_INSERT_MIXED ||
	       api == BUGGY_INSERT_PFN_PMD || api == BUGGY_RETURN_PAGE;
}

static int install(struct vm_area_struct *vma, struct buffer *buffer,
		   const struct buggy_install *request)
{
	switch (request->api) {
	case BUGGY_REMAP_PFN_RANGE:
		return buggy_map_by_remap(vma, buffer, request);
	case BUGGY_APPLY_TO_RANGE:
		return buggy_map_by_writing_entries(vma, buffer, request);
	case BUGGY_INSERT_PFN:
	case BUGGY_INSERT_MIXED:
	case BUGGY_INSERT_PAGE:
		return buggy_map_by_insert(vma, buffer, request);
	case BUGGY_MAP_PAGES:
		return buggy_map_array(vma, buffer, &request->span);
	case BUGGY_INSERT_PAGES:
		return buggy_map_in_one_call(vma, buffer, request);
	case BUGGY_DMA_MMAP:
		return buggy_map_coherent(vma, buffer, request);
	default:
		return -EINVAL;
	}
}

/* Also makes huge entries, because 6.1 calls huge_fault for DAX files only. */
static vm_fault_t buggy_area_fault(struct vm_fault *fault)
{
	struct area *area = fault->vma->vm_private_data;
	const struct buggy_area *wanted = &area->request;
	unsigned long page = fault->pgoff - (wanted->offset >> PAGE_SHIFT);
	struct buggy_install request = {
		.span = { .first = span_index(&wanted->span, page), .pages = 1 },
		.address = fault->address & PAGE_MASK,
		.api = wanted->api,
	};
	vm_fault_t result = VM_FAULT_NOPAGE;

	if (!maps_on_fault(wanted->api) || page >= wanted->span.pages ||
	    (atomic_read(&area->buffer->freed) && !wanted->map_when_freed))
		return VM_FAULT_SIGBUS;
	if (wanted->api == BUGGY_RETURN_PAGE) {
		result = return_page(fault, area->buffer, request.span.first);
		area->buffer->mapped_by = __func__;
	} else if (wanted->api == BUGGY_INSERT_PFN_PMD) {
		result = buggy_map_huge(fault, area->buffer, request.span.first);
	} else if (install(fault->vma, area->buffer, &request)) {
		result = VM_FAULT_SIGBUS;
	}
	/* After a refusal a touch only shows whether an entry exists, and asks for none. */
	if (result & VM_FAULT_ERROR)
		area->request.map_when_freed = false;
	return result;
}

static void buggy_area_open(struct vm_area_struct *vma)
{
	struct area *area = vma->vm_private_data;

	refcount_inc(&area->users);
}

static void buggy_area_close(struct vm_area_struct *vma)
{
	struct area *area = vma->vm_private_data;
	enum buggy_area_rule rule = area->request.rule;

	if (rule == BUGGY_FIRST_CLOSE_FREES)
		buggy_free_in_close(area->buffer);
	if (rule == BUGGY_CLOSE_FREES_NEWEST)
		buggy_free_in_close(area->client->newest_mapped);
	if (!refcount_dec_and_test(&area->users))
		return;
	if (rule == BUGGY_LAST_CLOSE_FREES)
		buggy_free_in_close(area->buffer);
	buggy_forget_area(area->buffer);
	kfree(area);
}

static const struct vm_operations_struct area_operations = {
	.open = buggy_area_open,
	.close = buggy_area_close,
	.fault = buggy_area_fault,
};

/* The core zaps once mmap returns, so only the driver can look through the entry in between. */
static int fail_half_way(struct vm_area_struct *vma, struct buffer *buffer,
			 struct buggy_install *request, enum buggy_area_rule rule)
{
	int error;

	request->span.pages = 1;
	error = install(vma, buffer, request);
	if (error)
		return error;
	if (rule == BUGGY_FAIL_ZAP_AND_FREE)
		zap_vma_ptes(vma, vma->vm_start, PAGE_SIZE);
	buggy_free_on_mmap_error(buffer);

	buggy_claim(buffer);
	buffer->failed_mmap_address = vma->vm_start;
	if (copy_from_user_nofault(&buffer->failed_mmap_word, (void __user *)vma->vm_start,
				   sizeof(buffer->failed_mmap_word)))
		buffer->failed_mmap_word = 0;
	return -EIO;
}

int buggy_prepare_mmap(struct client *client, struct buggy_area *request)
{
	request->offset = atomic64_inc_return(&areas_prepared) << AREA_OFFSET_SHIFT;
	client->next_area = *request;
	return 0;
}

static int populate(struct vm_area_struct *vma, const struct area *area)
{
	const struct buggy_area *wanted = &area->request;
	struct buggy_install request = { wanted->span, vma->vm_start, wanted->api };

	if (wanted->api == BUGGY_NO_API)
		return wanted->rule == BUGGY_KEEP_BUFFER ? 0 : -EINVAL;
	if (!area->buffer || wanted->span.pages > vma_pages(vma))
		return -EINVAL;
	if (wanted->rule == BUGGY_FAIL_AND_FREE || wanted->rule == BUGGY_FAIL_ZAP_AND_FREE)
		return fail_half_way(vma, area->buffer, &request, wanted->rule);
	return maps_on_fault(wanted->api) ? 0 : install(vma, area->buffer, &request);
}

int buggy_mmap(struct client *client, struct vm_area_struct *vma)
{
	struct area *area = kzalloc(sizeof(*area), GFP_KERNEL);
	enum buggy_api api;
	int error;

	if (!area)
		return -ENOMEM;
	refcount_set(&area->users, 1);
	area->client = client;
	area->request = client->next_area;
	area->buffer = buggy_span_buffer(client, &area->request.span);
	api = area->request.api;

	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	if (needs_mixed_area(api))
		vm_flags_set(vma, VM_MIXEDMAP);
	else if (api != BUGGY_DMA_MMAP)
		vm_flags_set(vma, VM_PFNMAP | VM_IO);
	if (area->buffer && area->buffer->memory == BUGGY_BAR)
		vma->vm_page_prot = pgprot_noncached(vma->vm_page_prot);

	/* A failed mmap stays counted, since its entries outlive this call. */
	error = buggy_admit_area(area->buffer) ? populate(vma, area) : -ESTALE;
	if (error) {
		kfree(area);
		return error;
	}
	if (area->buffer)
		client->newest_mapped = area->buffer;
	vma->vm_private_data = area;
	vma->vm_ops = &area_operations;
	return 0;
}

/* The caller's area of this device that holds the range, or NULL. Needs the mmap lock. */
struct vm_area_struct *buggy_find_area(unsigned long address, unsigned long size)
{
	struct vm_area_struct *vma = vma_lookup(current->mm, address);

	return vma && vma->vm_ops == &area_operations && size <= vma->vm_end - address ? vma : NULL;
}

int buggy_install(struct client *client, const struct buggy_install *request)
{
	struct buffer *buffer = buggy_span_buffer(client, &request->span);
	struct vm_area_struct *vma;
	int error = -EINVAL;

	mmap_write_lock(current->mm);
	vma = buggy_find_area(request->address, request->span.pages * PAGE_SIZE);
	if (buffer && vma && needs_mixed_area(request->api) == !!(vma->vm_flags & VM_MIXEDMAP))
		error = install(vma, buffer, request);
	mmap_write_unlock(current->mm);
	return error;
}

/* The kernel silently ignores a range that runs past the area. */
int buggy_zap_address(const struct buggy_range *range)
{
	struct vm_area_struct *vma;

	mmap_read_lock(current->mm);
	vma = buggy_find_area(range->start, PAGE_SIZE);
	if (vma)
		zap_vma_ptes(vma, range->start, range->size);
	mmap_read_unlock(current->mm);
	return vma ? 0 : -EINVAL;
}
