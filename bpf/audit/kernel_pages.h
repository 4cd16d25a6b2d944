/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Lists the kernel pages of a task that struct page does not mark as such: its stack, its upper
 * page tables and its pipe buffers. A page that a driver frees is often reused as one of these.
 *
 * A place is an iterator's position within a task, starting at 0. Each *_pfn() function returns the
 * pfn at a place, or 0, and sets the next place.
 */
#ifndef DMG_AUDIT_KERNEL_PAGES_H
#define DMG_AUDIT_KERNEL_PAGES_H

#include "audit/lookup.h"
#include "check/page_tables.h"

#define NO_PLACE	     (~0ULL)
#define BITMAP_WORDS_AT_ONCE 16

/* Every kernel gives the two lowest levels, PTE and PMD tables, the page table type. */
#define LOWEST_UNMARKED_LEVEL 2

INLINE u64 stack_pfn(struct task_struct___audit *task, u64 place, u64 *next)
{
	if (!bpf_core_field_exists(task->stack_vm_area))
		return 0;

	struct vm_struct___audit *stack = BPF_CORE_READ(task, stack_vm_area);

	if (!points_into_ram((u64)stack) || place >= BPF_CORE_READ(stack, nr_pages))
		return 0;

	u64 pages = (u64)BPF_CORE_READ(stack, pages);

	if (!points_into_ram(pages))
		return 0;
	*next = place + 1;
	return pfn_of(read_kernel_u64(pages + place * sizeof(u64)));
}

/* A place is an address, plus how many levels below the top its table is. */
INLINE u64 table_pfn(u64 mm, u64 place, u64 *next)
{
	u64 table = mm ? (u64)BPF_CORE_READ((struct mm_struct *)mm, pgd) : 0;
	u64 address = place >> PAGE_SHIFT << PAGE_SHIFT;
	u64 level = settings.layout.table_levels - 1;

	if (address >= user_end())
		return 0;
	for (u64 depth = 0; depth < MAX_TABLE_LEVELS && points_into_ram(table); depth++, level--) {
		u64 shift = (PAGE_SHIFT + level * TABLE_BITS) & 63;

		if (address + depth == place) {
			*next = level > LOWEST_UNMARKED_LEVEL ?
					place + 1 :
					address + (1ULL << ((shift + TABLE_BITS) & 63));
			return pfn_at(table);
		}

		u64 entry = read_kernel_u64(table +
					    (address >> shift & ((1ULL << TABLE_BITS) - 1)) * 8);

		if (!entry_in_use(entry) || entry_is_huge(entry)) {
			*next = (address | ((1ULL << shift) - 1)) + 1;
			return 0;
		}
		table = settings.layout.direct_map + (entry & settings.layout.address_mask);
	}
	return 0;
}

/* A pipe keeps one page for its next write, from 6.15 two, and on 7.x a counted stack of them. */
INLINE u32 find_spare_pages(struct pipe_inode_info___audit *pipe, u64 *array)
{
	struct pipe_inode_info___since_6_15 *with_two = (void *)pipe;
	struct pipe_inode_info___with_stack *with_stack = (void *)pipe;

	if (bpf_core_field_exists(pipe->tmp_page)) {
		*array = (u64)pipe + bpf_core_field_offset(pipe->tmp_page);
		return 1;
	}
	if (bpf_core_field_exists(with_two->tmp_page)) {
		*array = (u64)pipe + bpf_core_field_offset(with_two->tmp_page);
		return bpf_core_field_size(with_two->tmp_page) / sizeof(u64);
	}
	if (!bpf_core_field_exists(with_stack->prealloc.pages))
		return 0;
	*array = (u64)pipe + bpf_core_field_offset(with_stack->prealloc.pages);
	return min_u64(BPF_CORE_READ(with_stack, prealloc.count),
		       bpf_core_field_size(with_stack->prealloc.pages) / sizeof(u64));
}

/* A process can have a table of half a million descriptors with only the last one open. */
INLINE u64 skip_closed_fds(struct fdtable *table, u64 fd)
{
	u64 bitmap = (u64)BPF_CORE_READ((struct fdtable___audit *)table, open_fds);
	u64 end = BPF_CORE_READ(table, max_fds);

	for (int word = 0; word < BITMAP_WORDS_AT_ONCE && fd < end; word++) {
		if (read_kernel_u64(bitmap + fd / 64 * sizeof(u64)) >> fd % 64)
			break;
		fd = (fd | 63) + 1;
	}
	return fd;
}

/* The place is (fd << 32) | slot of the pipe's ring. The spare pages follow the last slot. */
INLINE u64 pipe_pfn(struct task_struct *task, u64 place, u64 *next)
{
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	u64 fd = place >> 32;
	u32 slot = place;

	if (!points_into_ram((u64)table) || fd >= BPF_CORE_READ(table, max_fds))
		return 0;
	*next = skip_closed_fds(table, fd + 1) << 32;

	struct file *file = (void *)read_kernel_u64((u64)BPF_CORE_READ(table, fd) + fd * 8);

	if (!points_into_ram((u64)file) || file_type(file) != S_IFIFO)
		return 0;

	struct pipe_inode_info___audit *pipe = BPF_CORE_READ(file, private_data);

	if (!points_into_ram((u64)pipe))
		return 0;

	u32 slots = BPF_CORE_READ(pipe, ring_size);

	if (slot >= slots) {
		u64 spares = 0;

		if (slot - slots >= find_spare_pages(pipe, &spares))
			return 0;
		*next = place + 1;

		u64 spare = read_kernel_u64(spares + (slot - slots) * sizeof(u64));

		return spare ? pfn_of(spare) : 0;
	}

	u64 buffer =
		(u64)BPF_CORE_READ(pipe, bufs) + slot * (u64)bpf_core_type_size(struct pipe_buffer);

	if (!points_into_ram(buffer))
		return 0;
	*next = place + 1;
	if (!BPF_CORE_READ((struct pipe_buffer___audit *)buffer, ops))
		return 0;
	return pfn_of((u64)BPF_CORE_READ((struct pipe_buffer *)buffer, page));
}

/* Threads share their leader's tables and pipes. */
GLOBAL_FUNC u64 kernel_page_pfn(u64 address, u32 page_state, u64 place, u64 *next)
{
	struct task_struct *task = (void *)address;

	if (!next)
		return 0;
	*next = NO_PLACE;
	if (!task)
		return 0;
	if (page_state == DMG_PAGE_KERNEL_STACK)
		return stack_pfn((void *)task, place, next);
	if (BPF_CORE_READ(task, group_leader) != task)
		return 0;
	if (page_state == DMG_PAGE_TABLE)
		return table_pfn(task_own_mm(task), place, next);
	return pipe_pfn(task, place, next);
}

/* A page that was spliced into a pipe may have another owner too, and so more references. */
INLINE bool may_be_a_kernel_page(u64 pfn)
{
	u64 page = page_of(pfn);

	return page_refcount(page) == 1 &&
	       !(page_flags(page) & (PAGE_FLAG(PG_reserved) | PAGE_FLAG(PG_head)));
}

INLINE bool kernel_page_is_there(const struct dmg_kernel_page *kernel_page, u64 mm, u64 address)
{
	u64 next = 0;
	u64 task = task_with_id(kernel_page->task, &next);

	return cpu_pte_status(mm, address, kernel_page->pfn) == PTE_PRESENT &&
	       kernel_page_pfn(task, kernel_page->page_state, kernel_page->place, &next) ==
		       kernel_page->pfn &&
	       may_be_a_kernel_page(kernel_page->pfn) &&
	       cpu_pte_status(mm, address, kernel_page->pfn) == PTE_PRESENT;
}

#endif
