// SPDX-License-Identifier: GPL-2.0
/* Buggy on purpose: it can clear a process's PTEs without telling the MMU notifiers. */
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>

#include "abi.h"

#define SIZE (REVOKER_PAGES * PAGE_SIZE)

static int map_pages(struct file *file, struct vm_area_struct *vma)
{
	void *memory =
		vma->vm_end - vma->vm_start == SIZE ? alloc_pages_exact(SIZE, GFP_KERNEL) : NULL;

	file->private_data = memory;
	if (!memory)
		return -ENOMEM;
	/* One by one, or x86 would look for the first PTE again at munmap. */
	for (size_t at = 0; at < SIZE; at += PAGE_SIZE)
		if (remap_pfn_range(vma, vma->vm_start + at, page_to_pfn(virt_to_page(memory + at)),
				    PAGE_SIZE, vma->vm_page_prot))
			return -EAGAIN;
	return 0;
}

static int clear_entry(pte_t *entry, unsigned long address, void *unused)
{
	pte_clear(current->mm, address, entry);
	return 0;
}

static long revoke(struct file *file, unsigned int command, unsigned long address)
{
	void *memory = xchg(&file->private_data, NULL);

	if (!memory)
		return -EINVAL;
	if (command == REVOKE_PROPERLY)
		unmap_mapping_range(file->f_mapping, 0, 0, true);
	if (command == REVOKE_WITHOUT_NOTIFIERS)
		apply_to_page_range(current->mm, address, SIZE, clear_entry, NULL);
	free_pages_exact(memory, SIZE);
	return 0;
}

static int release(struct inode *inode, struct file *file)
{
	if (file->private_data)
		free_pages_exact(file->private_data, SIZE);
	return 0;
}

static int open(struct inode *inode, struct file *file)
{
	file->private_data = NULL;
	return 0;
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.open = open,
	.release = release,
	.mmap = map_pages,
	.unlocked_ioctl = revoke,
};
static struct miscdevice device = { MISC_DYNAMIC_MINOR, KBUILD_MODNAME, &operations };

module_misc_device(device);
MODULE_DESCRIPTION("Takes pages back from a process wrongly, for dmguard's tests");
MODULE_LICENSE("GPL");
