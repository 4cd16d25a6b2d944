/* SPDX-License-Identifier: GPL-2.0 */
/* The interface between `dmguard audit` and its BPF program. */
#ifndef DMG_AUDIT_H
#define DMG_AUDIT_H

#include "events.h"

#define DMG_AUDIT_BATCH	     256
#define DMG_AUDIT_RAM_RANGES 1024
#define DMG_AUDIT_TEXT	     64

/* One more page state. The monitor cannot tell a kernel stack from other kernel memory. */
#define DMG_PAGE_KERNEL_STACK DMG_PAGE_STATE_COUNT

/*
 * Preemption is off during a call, so the first four commands do one slice of their work and
 * may return DMG_AUDIT_MORE. The comments name members of struct dmg_audit.
 */
enum dmg_audit_command {
	DMG_AUDIT_LIST,		  /* list tasks, from id `next` on */
	DMG_AUDIT_WALK,		  /* find suspects in the tables of `task`, from `next` on */
	DMG_AUDIT_WALK_DOMAIN,	  /* the same in the table of `domain` */
	DMG_AUDIT_KERNEL_PAGES,	  /* list those in the state of `kernel_page`, from it on */
	DMG_AUDIT_RECHECK,	  /* check `suspect` again, and update its state */
	DMG_AUDIT_RECHECK_DOMAIN, /* the same for a suspect of `domain` */
	DMG_AUDIT_FIND_DOMAIN,	  /* fill in `domain` from its first two members */
	DMG_AUDIT_DESCRIBE,	  /* fill in `holder` and `vma` for `task` and `suspect` */
	DMG_AUDIT_SELF_CHECK,	  /* find the caller, and its anonymous page at `next` */
};

enum dmg_audit_result {
	DMG_AUDIT_DONE,
	DMG_AUDIT_MORE,
	DMG_AUDIT_GONE, /* the task has left that address space, or the domain that group */
};

struct dmg_audit_task {
	__u64 space; /* the mm's address, which is never shown */
	__u64 process;
	__u64 id;
};

/* An IOMMU domain, as found through one of its groups. */
struct dmg_audit_domain {
	__s32 group_fd;	  /* the group's folder in sysfs */
	__u32 is_default; /* the one that the group falls back on, not the one in use */
	__u64 id;	  /* its address, which is never shown */
	__u32 translates; /* it neither blocks all DMA nor lets all through */
	__u32 format;	  /* 0 if its table cannot be read */
	__u32 is_dma_api;
	__u32 pads; /* the DMA API may pad scatterlists in it */
};

/*
 * A page that a task uses as a stack, page table or pipe buffer, with no mark in its struct page.
 */
struct dmg_kernel_page {
	__u64 pfn;
	__u64 place; /* which of the task's pages; see bpf/audit/kernel_pages.h */
	__u32 task;
	__u32 page_state; /* DMG_PAGE_LIVE for none */
};

/*
 * A PTE that may be dangling. One with the state DMG_PAGE_LIVE is a violation only if its pfn turns
 * out to be a struct dmg_kernel_page.
 */
struct dmg_suspect {
	__u64 address;
	__u64 pfn;
	__u32 page_state;
	__u32 ordinary;
};

struct dmg_audit_vma {
	__u64 end; /* 0 for a PTE outside any vma */
	__u32 device;
	__u32 is_device;
	char file[DMG_AUDIT_TEXT];
	char filesystem[DMG_AUDIT_TEXT];
	char module[DMG_AUDIT_TEXT];
};

struct dmg_audit_totals {
	__u64 pages;
	__u64 raw_pages;
	__u64 device_pages; /* not RAM */
	__u64 iommu_pages;
	__u64 padding_pages; /* freed, but perhaps only padding */
};

struct dmg_audit {
	struct {
		__u64 start;
		__u64 end;
	} ram[DMG_AUDIT_RAM_RANGES]; /* pfn ranges, in ascending order */
	__u64 ram_ranges;

	__u64 next;
	struct dmg_audit_task task;
	struct dmg_audit_domain domain;
	struct dmg_suspect suspect;
	struct dmg_kernel_page kernel_page;

	__u64 count;
	struct dmg_audit_task tasks[DMG_AUDIT_BATCH];
	struct dmg_suspect suspects[DMG_AUDIT_BATCH];
	struct dmg_kernel_page kernel_pages[DMG_AUDIT_BATCH];
	struct dmg_audit_totals totals;
	struct dmg_audit_vma vma;
	struct dmg_actor holder;
};

#endif
