/* SPDX-License-Identifier: GPL-2.0 */
/* What `dmguard audit` and its BPF program tell each other. */
#ifndef DMG_AUDIT_H
#define DMG_AUDIT_H

#include "events.h"

#define DMG_AUDIT_BATCH	     256
#define DMG_AUDIT_RAM_RANGES 1024
#define DMG_AUDIT_TEXT	     64

/* A page state that only the audit tells from the rest of the kernel's memory. */
#define DMG_PAGE_KERNEL_STACK DMG_PAGE_STATE_COUNT

/* Preemption is off during a call, so the first three do a slice of their work. */
enum dmg_audit_command {
	DMG_AUDIT_LIST,		/* tasks, from `next` on */
	DMG_AUDIT_WALK,		/* the task's tables, from `next` on, for suspects */
	DMG_AUDIT_KERNEL_PAGES, /* list them, from `occupant` on, of its page state */
	DMG_AUDIT_LOOK,		/* at the suspect again, which gets its present state */
	DMG_AUDIT_DESCRIBE,	/* the task, and the suspect's area */
	DMG_AUDIT_PROVE, /* that the caller, and its anonymous page at `next`, can be found */
};

enum dmg_audit_result {
	DMG_AUDIT_DONE,
	DMG_AUDIT_MORE,
	DMG_AUDIT_GONE, /* the task has left that address space */
};

struct dmg_audit_task {
	__u64 space; /* never leaves the program */
	__u64 process;
	__u64 id;
};

/* A use of a frame that the page itself does not show. */
struct dmg_kernel_page {
	__u64 pfn;
	__u64 place; /* within the task */
	__u32 task;
	__u32 page_state; /* DMG_PAGE_LIVE for none */
};

/* The walk also gives live ones, which are wrong only if their frame has an occupant. */
struct dmg_suspect {
	__u64 address;
	__u64 pfn;
	__u32 page_state;
	__u32 ordinary;
};

struct dmg_audit_vma {
	__u64 end; /* 0 for an entry that lies in no area */
	__u32 device;
	__u32 is_device;
	char file[DMG_AUDIT_TEXT];
	char filesystem[DMG_AUDIT_TEXT];
	char module[DMG_AUDIT_TEXT];
};

struct dmg_audit_totals {
	__u64 pages;
	__u64 raw_pages;
	__u64 device_pages; /* no RAM */
};

struct dmg_audit {
	struct {
		__u64 start;
		__u64 end;
	} ram[DMG_AUDIT_RAM_RANGES]; /* frames, rising */
	__u64 ram_ranges;

	__u64 next;
	struct dmg_audit_task task;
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
