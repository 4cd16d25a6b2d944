/* SPDX-License-Identifier: GPL-2.0 */
/* Reads struct page and other kernel structures, hiding how they differ between versions. */
#ifndef DMG_LIB_KERNEL_H
#define DMG_LIB_KERNEL_H

#include "lib/globals.h"

#define PAGE_MAPPING_ANON   1
#define PAGE_MAPPING_KSM    3
#define PAGE_MAPPING_FLAGS  3
#define RWSEM_WRITER_LOCKED 1
#define RWBASE_WRITER_BIAS  (1 << 30)
#define GUP_PIN_BIAS	    1024

#define IOMMU_DOMAIN_DMA_API 2

#define VM_PFNMAP   0x00000400
#define VM_MIXEDMAP 0x10000000

#define PAGE_STRUCT_SIZE ((u64)bpf_core_type_size(struct page))
#define PAGE_FLAG(name)	 (1ULL << bpf_core_enum_value(enum pageflags, name))

INLINE u64 pages_in(u64 bytes)
{
	return (bytes + PAGE_SIZE - 1) >> PAGE_SHIFT;
}

INLINE u64 page_of(u64 pfn)
{
	return settings.layout.vmemmap + pfn * PAGE_STRUCT_SIZE;
}

INLINE u64 pfn_of(u64 page)
{
	u64 offset = page - settings.layout.vmemmap;

	return PAGE_STRUCT_SIZE == 64 ? offset / 64 : offset / PAGE_STRUCT_SIZE;
}

INLINE u64 pfn_in_array(u64 page_array, u64 index)
{
	return pfn_of(read_kernel_u64(page_array + index * sizeof(u64)));
}

/* pfn_t, gone in 6.17, keeps its flags in the bits that an address would shift out. */
INLINE u64 pfn_without_flags(u64 pfn)
{
	return pfn << PAGE_SHIFT >> PAGE_SHIFT;
}

/* page->flags changed its type in 6.18, but is still the first member. */
INLINE u64 page_flags(u64 page)
{
	return read_kernel_u64(page);
}

INLINE u64 page_list_node(u64 page)
{
	return page + bpf_core_field_offset(struct page, lru);
}

/*
 * compound_head(). In place of lru.next, a tail page holds its head's address plus one. On 7.x it
 * may hold a mask that gives the head instead, and a mask is greater than any page's address.
 */
INLINE u64 page_head(u64 page)
{
	u64 link = read_kernel_u64(page_list_node(page));

	if (!(link & 1))
		return page;
	return link < page ? link - 1 : page & link;
}

INLINE s32 page_refcount(u64 page)
{
	return read_kernel_s32(page + bpf_core_field_offset(struct page, _refcount));
}

/*
 * page->_mapcount: the number of ordinary mappings minus one. Values far below -1 are page types.
 */
INLINE s32 page_raw_mapcount(u64 page)
{
	return read_kernel_s32(page + bpf_core_field_offset(struct page, _mapcount));
}

INLINE bool type_is(s32 raw_mapcount, const volatile struct dmg_page_type *type)
{
	return type->mask && (raw_mapcount & type->mask) == type->value;
}

/* Since 6.14 slab pages, and later others, are allocated with a page type and a refcount of 0. */
INLINE bool type_means_allocated(s32 raw_mapcount)
{
	return raw_mapcount < (s32)0xff000000 && !type_is(raw_mapcount, &settings.layout.buddy) &&
	       !type_is(raw_mapcount, &settings.layout.hugetlb);
}

INLINE bool page_is_compound_head(u64 page)
{
	return page_flags(page) & PAGE_FLAG(PG_head);
}

/* 6.6 moved the order into the flags of the first tail. */
INLINE u32 compound_order(u64 head)
{
	if (bpf_core_field_exists(struct folio___before_6_6, _folio_order))
		return BPF_CORE_READ((struct folio___before_6_6 *)head, _folio_order);
	return BPF_CORE_READ((struct folio *)head, _flags_1) & 0xff;
}

/* From 6.10 one count covers a large folio. Before, each tail has its own. */
INLINE bool tails_count_mappings(void)
{
	return !bpf_core_field_exists(struct folio, _large_mapcount);
}

/* The ordinary mappings of a compound page, leaving out those that only its tails count. */
INLINE s32 compound_mapcount(u64 head)
{
	struct page___before_6_3 *first_tail = (void *)(head + PAGE_STRUCT_SIZE);
	struct folio *folio = (struct folio *)head;

	if (!tails_count_mappings())
		return BPF_CORE_READ(folio, _large_mapcount.counter) + 1;
	if (bpf_core_field_exists(folio->_entire_mapcount))
		return BPF_CORE_READ(folio, _entire_mapcount.counter) + 1;
	return BPF_CORE_READ(first_tail, compound_mapcount.counter) + 1;
}

INLINE s32 compound_pincount(u64 head)
{
	struct page___before_6_3 *first_tail = (void *)(head + PAGE_STRUCT_SIZE);

	if (bpf_core_field_exists(first_tail->compound_pincount))
		return BPF_CORE_READ(first_tail, compound_pincount.counter);
	return BPF_CORE_READ((struct folio *)head, _pincount.counter);
}

INLINE bool page_is_anonymous(u64 head)
{
	return (u64)BPF_CORE_READ((struct page *)head, mapping) & PAGE_MAPPING_ANON;
}

/* The mm that maps an anonymous page, if only one vma can. Otherwise 0. */
INLINE u64 only_mm_of(u64 head)
{
	u64 owner = (u64)BPF_CORE_READ((struct page *)head, mapping);
	struct anon_vma *anon_vma = (struct anon_vma *)(owner - PAGE_MAPPING_ANON);
	struct rb_node *node = BPF_CORE_READ(anon_vma, rb_root.rb_root.rb_node);
	struct anon_vma_chain *chain =
		(void *)node - bpf_core_field_offset(struct anon_vma_chain, rb);

	if ((owner & PAGE_MAPPING_FLAGS) != PAGE_MAPPING_ANON || !node ||
	    BPF_CORE_READ(node, rb_left) || BPF_CORE_READ(node, rb_right))
		return 0;
	return (u64)BPF_CORE_READ(chain, vma, vm_mm);
}

INLINE bool mm_has_notifiers(u64 mm)
{
	return bpf_core_field_exists(struct mm_struct, notifier_subscriptions) &&
	       BPF_CORE_READ((struct mm_struct *)mm, notifier_subscriptions);
}

/* 6.10 turned the flag into a page type. */
INLINE bool page_is_slab(u64 head)
{
	if (bpf_core_enum_value_exists(enum pageflags, PG_slab))
		return page_flags(head) & PAGE_FLAG(PG_slab);
	return type_is(page_raw_mapcount(head), &settings.layout.slab);
}

/* 6.4 gave each part of a module an allocation of its own. Returns the size. */
INLINE u64 module_text(u64 module, u64 *start)
{
	struct module___before_6_4 *old = (void *)module;

	if (bpf_core_field_exists(old->core_layout)) {
		*start = (u64)BPF_CORE_READ(old, core_layout.base);
		return BPF_CORE_READ(old, core_layout.text_size);
	}
	if (!bpf_core_field_exists(struct module, mem))
		return 0;
	*start = (u64)BPF_CORE_READ((struct module *)module, mem[0].base);
	return BPF_CORE_READ((struct module *)module, mem[0].size);
}

/* Whether no other module uses its symbols. Only CONFIG_MODULE_UNLOAD keeps track of that. */
INLINE bool module_is_leaf(u64 module)
{
	if (!module || !bpf_core_field_exists(struct module, source_list))
		return false;

	u64 users = module + bpf_core_field_offset(struct module, source_list);

	return read_kernel_u64(users) == users;
}

/* Iterates over the modules whose symbols this one uses, then returns 0. Start the cursor at 0. */
INLINE u64 next_dependency(u64 module, u64 *cursor)
{
	if (!bpf_core_type_exists(struct module_use))
		return 0;

	u64 head = module + bpf_core_field_offset(struct module, target_list);

	*cursor = read_kernel_u64(*cursor ?: head);
	if (*cursor == head)
		return 0;
	return read_kernel_u64(*cursor - bpf_core_field_offset(struct module_use, target_list) +
			       bpf_core_field_offset(struct module_use, target));
}

INLINE bool is_dma_api_mapping(const struct dmg_mapping *mapping)
{
	struct iommu_domain *domain = (struct iommu_domain *)mapping->space;

	return mapping->domain == DMG_DOMAIN_IOMMU &&
	       bpf_core_type_exists(struct iommu_domain_ops) &&
	       BPF_CORE_READ(domain, type) & IOMMU_DOMAIN_DMA_API;
}

INLINE struct kernfs_node *kernfs_parent(struct kernfs_node *node)
{
	if (bpf_core_field_exists(node->parent))
		return BPF_CORE_READ(node, parent);
	return BPF_CORE_READ((struct kernfs_node___since_6_15 *)node, __parent);
}

/* The task that holds mmap_lock for writing, or 0. It may not have written its name yet. */
INLINE u64 mm_writer(u64 mm)
{
	struct mm_struct *locked = (struct mm_struct *)mm;

	/* With PREEMPT_RT, a writer holds the rtmutex throughout. */
	if (!bpf_core_field_exists(struct rw_semaphore, count)) {
		struct rw_semaphore___rt *lock =
			(void *)(mm + bpf_core_field_offset(locked->mmap_lock));

		if (BPF_CORE_READ(lock, rwbase.readers.counter) != RWBASE_WRITER_BIAS)
			return 0;
		return (u64)BPF_CORE_READ(lock, rwbase.rtmutex.owner) | 1;
	}
	if (!(BPF_CORE_READ(locked, mmap_lock.count.counter) & RWSEM_WRITER_LOCKED))
		return 0;
	return BPF_CORE_READ(locked, mmap_lock.owner.counter) | 1;
}

INLINE bool mm_has_users(u64 mm)
{
	return BPF_CORE_READ((struct mm_struct *)mm, mm_users.counter) > 0;
}

/* A reader of /proc or a kernel thread can keep an mm alive after its last task has exited. */
INLINE bool mm_is_ownerless(u64 mm)
{
	return bpf_core_field_exists(struct mm_struct, owner) &&
	       !BPF_CORE_READ((struct mm_struct *)mm, owner);
}

INLINE bool vma_may_be_raw(struct vm_area_struct *vma)
{
	return BPF_CORE_READ(vma, vm_flags) & (VM_PFNMAP | VM_MIXEDMAP);
}

INLINE bool page_is_ksm(u64 page)
{
	return ((u64)BPF_CORE_READ((struct page *)page_head(page), mapping) & PAGE_MAPPING_FLAGS) ==
	       PAGE_MAPPING_KSM;
}

#endif
