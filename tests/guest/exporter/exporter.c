// SPDX-License-Identifier: GPL-2.0
/* Buggy on purpose: any ioctl exports a dma-buf, whose mmap frees the pages that it has mapped. */
#include <linux/dma-buf.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/version.h>

#define ORDER 4

static int map_and_free(struct dma_buf *shared, struct vm_area_struct *vma)
{
	struct page *pages = alloc_pages(GFP_KERNEL, ORDER);
	int error;

	if (!pages)
		return -ENOMEM;
	error = remap_pfn_range(vma, vma->vm_start, page_to_pfn(pages), vma->vm_end - vma->vm_start,
				vma->vm_page_prot);
	__free_pages(pages, ORDER);
	return error;
}

static struct sg_table *refuse_importer(struct dma_buf_attachment *attachment,
					enum dma_data_direction direction)
{
	return ERR_PTR(-EINVAL);
}

static void forget_importer(struct dma_buf_attachment *attachment, struct sg_table *table,
			    enum dma_data_direction direction)
{
}

static void release(struct dma_buf *shared)
{
}

static const struct dma_buf_ops buffer_operations = {
	.map_dma_buf = refuse_importer,
	.unmap_dma_buf = forget_importer,
	.release = release,
	.mmap = map_and_free,
};

static long export(struct file *file, unsigned int command, unsigned long argument)
{
	DEFINE_DMA_BUF_EXPORT_INFO(wanted);
	struct dma_buf *shared;

	wanted.exp_name = "leaky";
	wanted.ops = &buffer_operations;
	wanted.size = PAGE_SIZE << ORDER;
	wanted.priv = &wanted;
	shared = dma_buf_export(&wanted);
	return IS_ERR(shared) ? PTR_ERR(shared) : dma_buf_fd(shared, O_CLOEXEC);
}

static const struct file_operations operations = { .owner = THIS_MODULE, .unlocked_ioctl = export };
static struct miscdevice device = { MISC_DYNAMIC_MINOR, KBUILD_MODNAME, &operations };

module_misc_device(device);
MODULE_DESCRIPTION("An exporter with a bug, for dmguard's tests");
MODULE_LICENSE("GPL");
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 13, 0)
MODULE_IMPORT_NS(DMA_BUF);
#else
MODULE_IMPORT_NS("DMA_BUF");
#endif
