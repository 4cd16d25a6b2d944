/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of the driver share. */
#ifndef BUGGY_H
#define BUGGY_H

#include <linux/fs.h>
#include <linux/mutex.h>
#include <linux/xarray.h>

#include "abi.h"
#include "compat.h"

/*
 * Marks a function that an alert should name. Each stores its own name after the call that
 * matters, which tells the tests what to expect, and rules out a tail call and code folding.
 */
#define call_site noinline __noclone

struct buffer {
	enum buggy_memory memory;
	enum buggy_mobility mobility;
	unsigned int pages;
	unsigned int order; /* of each allocation */
	void *kernel_address;
	dma_addr_t dma_address;
	/* Both outlive the memory, which is what makes a stale map possible. */
	unsigned long *pfns;
	struct page **page_list;

	atomic_t freed;
	unsigned long *freed_early; /* bitmap of the pages that BUGGY_FREE_PART took */
	int references;		    /* taken by BUGGY_GET; negative after one put too many */
	pid_t freer_pid;
	const char *freed_by;
	const char *mapped_by;
	unsigned long failed_mmap_address;
	u64 failed_mmap_word;

	unsigned long *claimed; /* bitmap of the pages that the new owner got */
	struct list_head claimed_blocks;
};

/* The state of one open file. */
struct client {
	struct mutex ioctl_lock;
	struct address_space *mapping;
	struct xarray buffers;
	struct buggy_area next_area;
	struct buffer *newest_mapped;
	struct iommu_domain *domains[BUGGY_DOMAINS];
	struct list_head dma_mappings;
	struct mm_struct *held_space;
};

static inline unsigned int span_index(const struct buggy_span *span, unsigned int page)
{
	return span->first + (span->same_page ? 0 : page);
}

/* buffer.c */
gfp_t buggy_mobility_gfp(enum buggy_mobility mobility);
int buggy_alloc(struct client *client, struct buggy_alloc *request);
void buggy_destroy_buffer(struct buffer *buffer);
struct buffer *buggy_span_buffer(struct client *client, const struct buggy_span *span);
unsigned int buggy_contiguous_pages(const struct buffer *buffer, const struct buggy_span *span,
				    unsigned int from);
int buggy_page_state(struct client *client, struct buggy_page_state *state);
int buggy_history(struct client *client, struct buggy_history *history);

/* free.c */
int buggy_free(struct client *client, const struct buggy_free *request);
void buggy_free_in_close(struct buffer *buffer);
void buggy_free_on_mmap_error(struct buffer *buffer);
int buggy_free_part(struct client *client, const struct buggy_span *span);
int buggy_leak_pages(struct buffer *buffer);
int buggy_get_pages(struct buffer *buffer);
int buggy_put_pages(struct buffer *buffer);

/* new_owner.c */
int buggy_claim(struct buffer *buffer);
int buggy_unclaim(struct buffer *buffer);

/* cpu_map.c */
int buggy_prepare_mmap(struct client *client, struct buggy_area *request);
int buggy_mmap(struct client *client, struct vm_area_struct *vma);
struct vm_area_struct *buggy_find_area(unsigned long address, unsigned long size);
int buggy_install(struct client *client, const struct buggy_install *request);
int buggy_zap_address(const struct buggy_range *range);

/* device_map.c */
struct iommu_domain *buggy_domain(struct client *client, unsigned int index);
int buggy_device_map(struct client *client, struct buggy_device_map *request);
int buggy_device_unmap(struct client *client, struct buggy_device_unmap *request);
int buggy_device_read(struct client *client, struct buggy_device_read *request);
int buggy_free_domain(struct client *client, unsigned int index);
void buggy_drop_device_mappings(struct client *client);

/* space.c */
int buggy_hold_space(struct client *client, pid_t pid);
void buggy_drop_space(struct client *client);
int buggy_read_entry(struct client *client, struct buggy_entry *request);
int buggy_sleep_locked(void);

/* edu.c */
int buggy_edu_register(void);
void buggy_edu_unregister(void);
struct device *buggy_edu_device(void);
unsigned long buggy_edu_bar_pfn(unsigned int pages);
struct iommu_domain *buggy_edu_new_domain(void);
int buggy_edu_read(struct iommu_domain *domain, dma_addr_t iova, u64 *word);

/* livepatch.c */
void buggy_unpatch(void);

/* race.c */
int buggy_race(struct client *client, struct buggy_race *request);

#endif
