/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel types and fields that only the audit uses, in the manner of vmlinux.h. */
#ifndef DMG_AUDIT_TYPES_H
#define DMG_AUDIT_TYPES_H

#include "vmlinux.h"

enum maple_type___audit {
	maple_leaf_64___audit,
	maple_arange_64___audit,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pid_namespace___audit {
	struct {
		struct {
			void *xa_head;
		} idr_rt;
	} idr;
};

struct xa_node___audit {
	unsigned char shift;
	void *slots[1];
};

struct pid___audit {
	struct {
		void *first;
	} tasks[1];
};

struct vm_struct___audit {
	struct page **pages;
	unsigned int nr_pages;
};

struct fdtable___audit {
	unsigned long *open_fds;
};

struct pipe_buffer___audit {
	const void *ops;
};

struct pipe_inode_info___audit {
	unsigned int ring_size;
	struct page *tmp_page;
	struct pipe_buffer *bufs;
};

struct pipe_inode_info___since_6_15 {
	struct page *tmp_page[1];
};

struct pipe_inode_info___with_stack {
	struct {
		struct page *pages[1];
		unsigned int count;
	} prealloc;
};

struct task_struct___audit {
	int pid;
	struct vm_struct___audit *stack_vm_area;
	struct {
		void *next;
	} pid_links[1];
};

struct mm_struct___audit {
	struct {
		void *ma_root;
	} mm_mt;
};

struct maple_range_64___audit {
	unsigned long pivot[1];
	void *slot[1];
};

struct maple_arange_64___audit {
	void *slot[1];
};

struct file_system_type___audit {
	const char *name;
};

struct super_block___audit {
	struct file_system_type___audit *s_type;
};

struct dentry___audit {
	struct {
		const unsigned char *name;
	} d_name;
	struct super_block___audit *d_sb;
};

struct dma_buf___audit {
	const char *exp_name;
	struct module *owner;
};

struct file___audit {
	struct {
		struct dentry___audit *dentry;
	} f_path;
};

#pragma clang attribute pop

#endif
