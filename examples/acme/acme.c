// SPDX-License-Identifier: GPL-2.0
/*
 * The driver of a made-up accelerator, with a pool of pages and a page table for each client. It
 * has three bugs on purpose, which fixes.patch mends. Load it only in a guest.
 */
#include <linux/fs.h>
#include <linux/io.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/version.h>

#include "acme.h"

#define TABLE_ENTRIES 256
#define POOL_PAGES    64

struct acme_pool {
	struct page *spare[POOL_PAGES];
	unsigned int count;
};

/* What the hardware would walk. */
struct acme_vm {
	phys_addr_t entries[TABLE_ENTRIES];
};

struct acme_bo {
	struct page **pages;
	unsigned int nr_pages;
	u64 va;
	bool is_bound;
	bool is_purged;
};

struct acme_client {
	struct acme_vm *vm;
	struct acme_bo buffers[ACME_BUFFERS];
};

static DEFINE_MUTEX(acme_lock);
static struct acme_pool spare_pages;

static void acme_pool_put(struct acme_pool *pool, struct page **pages, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		if (pool->count < POOL_PAGES)
			pool->spare[pool->count++] = pages[i];
		else
			__free_page(pages[i]);
	}
}

static int acme_pool_get(struct acme_pool *pool, struct page **pages, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		pages[i] = pool->count ? pool->spare[--pool->count] : alloc_page(GFP_KERNEL);
		if (!pages[i]) {
			acme_pool_put(pool, pages, i);
			return -ENOMEM;
		}
		clear_page(page_address(pages[i]));
	}
	return 0;
}

static int acme_vm_map(struct acme_vm *vm, u64 va, struct acme_bo *bo)
{
	u64 first = va >> PAGE_SHIFT;

	if (!PAGE_ALIGNED(va) || first + bo->nr_pages > TABLE_ENTRIES)
		return -EINVAL;
	if (memchr_inv(&vm->entries[first], 0, bo->nr_pages * sizeof(*vm->entries)))
		return -EBUSY;
	for (unsigned int i = 0; i < bo->nr_pages; i++)
		vm->entries[first + i] = page_to_phys(bo->pages[i]);
	return 0;
}

static void acme_vm_unmap(struct acme_vm *vm, u64 va, size_t size)
{
	memset(&vm->entries[va >> PAGE_SHIFT], 0, (size >> PAGE_SHIFT) * sizeof(*vm->entries));
}

static void acme_vm_destroy(struct acme_vm *vm)
{
	kfree(vm);
}

static void acme_unbind(struct acme_client *client, struct acme_bo *bo)
{
	if (bo->is_bound)
		acme_vm_unmap(client->vm, bo->va, bo->nr_pages * PAGE_SIZE);
	bo->is_bound = false;
}

static void acme_revoke(struct file *file, u64 number)
{
	const loff_t size = ACME_BUFFER_PAGES * PAGE_SIZE;

	unmap_mapping_range(file->f_mapping, number * size, size, true);
}

static int acme_create(struct acme_bo *bo)
{
	struct page **pages = kcalloc(ACME_BUFFER_PAGES, sizeof(*pages), GFP_KERNEL);
	int err = pages ? acme_pool_get(&spare_pages, pages, ACME_BUFFER_PAGES) : -ENOMEM;

	if (err)
		kfree(pages);
	else
		*bo = (struct acme_bo){ .pages = pages, .nr_pages = ACME_BUFFER_PAGES };
	return err;
}

static int acme_submit(struct acme_client *client, struct acme_bo *bo, u64 va)
{
	int err;

	if (bo->is_bound)
		return -EBUSY;
	err = acme_vm_map(client->vm, va, bo); /* Bug: a purged buffer's pages are the pool's. */
	bo->is_bound = !err;
	bo->va = va;
	return err;
}

static void acme_purge(struct file *file, struct acme_bo *bo, u64 number)
{
	if (bo->is_purged)
		return;
	acme_unbind(file->private_data, bo);
	acme_pool_put(&spare_pages, bo->pages, bo->nr_pages); /* Bug: a process may map them. */
	bo->is_purged = true;
}

static void acme_discard(struct file *file, struct acme_bo *bo, u64 number)
{
	acme_revoke(file, number);
	if (!bo->is_purged)
		acme_pool_put(&spare_pages, bo->pages, bo->nr_pages); /* Bug: still bound. */
	kfree(bo->pages);
	*bo = (struct acme_bo){};
}

static long acme_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	struct acme_client *client = file->private_data;
	struct acme_request request;
	struct acme_bo *bo;
	int err = 0;

	if (copy_from_user(&request, (void __user *)argument, sizeof(request)))
		return -EFAULT;
	if (request.buffer >= ACME_BUFFERS)
		return -EINVAL;
	bo = &client->buffers[request.buffer];
	mutex_lock(&acme_lock);
	if (command == ACME_CREATE)
		err = bo->pages ? -EEXIST : acme_create(bo);
	else if (!bo->pages)
		err = -ENOENT;
	else if (command == ACME_BIND)
		err = acme_submit(client, bo, request.address);
	else if (command == ACME_PURGE)
		acme_purge(file, bo, request.buffer);
	else if (command == ACME_DESTROY)
		acme_discard(file, bo, request.buffer);
	else
		err = -ENOTTY;
	mutex_unlock(&acme_lock);
	return err;
}

static vm_fault_t acme_fault(struct vm_fault *vmf)
{
	struct acme_client *client = vmf->vma->vm_file->private_data;
	pgoff_t number = vmf->pgoff / ACME_BUFFER_PAGES;
	vm_fault_t result = VM_FAULT_SIGBUS;
	struct acme_bo *bo;

	if (number >= ACME_BUFFERS)
		return result;
	bo = &client->buffers[number];
	mutex_lock(&acme_lock);
	if (bo->pages && !bo->is_purged)
		result = vmf_insert_pfn(vmf->vma, vmf->address,
					page_to_pfn(bo->pages[vmf->pgoff % ACME_BUFFER_PAGES]));
	mutex_unlock(&acme_lock);
	return result;
}

static const struct vm_operations_struct acme_vm_ops = { .fault = acme_fault };

static int acme_mmap(struct file *file, struct vm_area_struct *vma)
{
	if (!(vma->vm_flags & VM_SHARED))
		return -EINVAL;
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 3, 0)
	vma->vm_flags |= VM_PFNMAP | VM_DONTEXPAND;
#else
	vm_flags_set(vma, VM_PFNMAP | VM_DONTEXPAND);
#endif
	vma->vm_ops = &acme_vm_ops;
	return 0;
}

static int acme_open(struct inode *inode, struct file *file)
{
	struct acme_client *client = kzalloc(sizeof(*client), GFP_KERNEL);

	if (client)
		client->vm = kzalloc(sizeof(*client->vm), GFP_KERNEL);
	if (!client || !client->vm) {
		kfree(client);
		return -ENOMEM;
	}
	file->private_data = client;
	return 0;
}

static int acme_close(struct inode *inode, struct file *file)
{
	struct acme_client *client = file->private_data;

	mutex_lock(&acme_lock);
	for (unsigned int i = 0; i < ACME_BUFFERS; i++) {
		acme_unbind(client, &client->buffers[i]);
		if (client->buffers[i].pages)
			acme_discard(file, &client->buffers[i], i);
	}
	acme_vm_destroy(client->vm);
	mutex_unlock(&acme_lock);
	kfree(client);
	return 0;
}

static const struct file_operations acme_fops = {
	.owner = THIS_MODULE,
	.open = acme_open,
	.release = acme_close,
	.mmap = acme_mmap,
	.unlocked_ioctl = acme_ioctl,
};

static struct miscdevice acme_device = { MISC_DYNAMIC_MINOR, "acme", &acme_fops };

static int __init acme_init(void)
{
	return misc_register(&acme_device);
}

static void __exit acme_exit(void)
{
	misc_deregister(&acme_device);
	while (spare_pages.count)
		__free_page(spare_pages.spare[--spare_pages.count]);
}

module_init(acme_init);
module_exit(acme_exit);
MODULE_DESCRIPTION("An example for dmguard, with bugs on purpose");
MODULE_LICENSE("GPL");
