// SPDX-License-Identifier: GPL-2.0
/* Buffers whose pages are another driver's, lent as a dma-buf. */
#include <linux/dma-buf.h>
#include <linux/module.h>

#include "buggy.h"

static void detach(struct dma_buf_attachment *attachment)
{
	struct dma_buf *shared = attachment->dmabuf;

	dma_buf_detach(shared, attachment);
	dma_buf_put(shared);
}

static int list_pages(struct buffer *buffer)
{
	struct sg_page_iter iterator;
	unsigned int listed = 0;

	for_each_sgtable_page(buffer->imported_table, &iterator, 0) if (listed < buffer->pages)
		buffer->page_list[listed++] = sg_page_iter_page(&iterator);
	return listed == buffer->pages ? 0 : -EINVAL;
}

int buggy_import(struct buffer *buffer, int descriptor)
{
	struct dma_buf *shared = dma_buf_get(descriptor);
	int error;

	if (IS_ERR(shared))
		return PTR_ERR(shared);
	buffer->attachment = dma_buf_attach(shared, buggy_edu_device());
	if (IS_ERR(buffer->attachment)) {
		dma_buf_put(shared);
		return PTR_ERR(buffer->attachment);
	}
	buffer->imported_table = compat_map_attachment(buffer->attachment, DMA_TO_DEVICE);
	if (IS_ERR(buffer->imported_table)) {
		detach(buffer->attachment);
		return PTR_ERR(buffer->imported_table);
	}
	error = list_pages(buffer);
	if (error)
		buggy_end_import(buffer);
	return error;
}

void buggy_end_import(struct buffer *buffer)
{
	compat_unmap_attachment(buffer->attachment, buffer->imported_table, DMA_TO_DEVICE);
	detach(buffer->attachment);
}

COMPAT_IMPORT_DMA_BUF;
