/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The kernel types in use, with only the fields in use. CO-RE finds their real offsets at load
 * time. A name that ends in ___something is the same type as other kernels spell it.
 */
#ifndef __VMLINUX_H__
#define __VMLINUX_H__

typedef unsigned char __u8;
typedef short __s16;
typedef unsigned short __u16;
typedef int __s32;
typedef unsigned int __u32;
typedef long long __s64;
typedef unsigned long long __u64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;
typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s32 s32;
typedef __s64 s64;
typedef _Bool bool;

enum {
	false,
	true
};

enum {
	BPF_ANY,
	BPF_NOEXIST,
	BPF_F_NO_PREALLOC = 1,
	BPF_F_MMAPABLE = 1 << 10,
};

enum bpf_map_type {
	BPF_MAP_TYPE_HASH = 1,
	BPF_MAP_TYPE_ARRAY = 2,
	BPF_MAP_TYPE_PROG_ARRAY = 3,
	BPF_MAP_TYPE_PERCPU_ARRAY = 6,
	BPF_MAP_TYPE_LRU_HASH = 9,
	BPF_MAP_TYPE_RINGBUF = 27,
};

enum {
	BPF_RB_AVAIL_DATA = 0,
	BPF_RB_RING_SIZE = 1,
	BPF_RB_CONS_POS = 2,
	BPF_RB_PROD_POS = 3,
};

enum pageflags {
	PG_lru,
	PG_head,
	PG_reserved,
	PG_swapcache,
	PG_locked,
	PG_writeback,
	PG_private,
	PG_slab,
	PG_uptodate,
	PG_swapbacked,
};

enum io_pgtable_fmt {
	ARM_64_LPAE_S2,
};

enum pt_features {
	PT_FEAT_SIGN_EXTEND,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	int counter;
} atomic_t;

typedef struct {
	unsigned int val;
} kuid_t;

struct list_head {
	struct list_head *next;
	struct list_head *prev;
};

struct page {
	struct list_head lru;
	struct address_space *mapping;
	unsigned long private;
	atomic_t _mapcount;
	atomic_t _refcount;
};

struct page___before_6_3 {
	atomic_t compound_mapcount;
	atomic_t compound_pincount;
};

struct folio {
	unsigned long index;
	atomic_t _large_mapcount;
	atomic_t _entire_mapcount;
	atomic_t _pincount;
	unsigned long _flags_1;
};

struct folio___before_6_6 {
	unsigned char _folio_order;
};

typedef struct {
	u64 ctx_id;
} mm_context_t;

struct rw_semaphore {
	struct {
		long counter;
	} count, owner;
};

struct rw_semaphore___rt {
	struct {
		atomic_t readers;
		struct {
			struct task_struct *owner;
		} rtmutex;
	} rwbase;
};

struct mm_struct {
	struct rw_semaphore mmap_lock;
	void *pgd;
	unsigned long mmap_base;
	unsigned long task_size;
	atomic_t mm_users;
	struct task_struct *owner;
	void *notifier_subscriptions;
	struct file *exe_file;
	mm_context_t context;
};

struct mmu_gather {
	struct mm_struct *mm;
};

struct super_block {
	unsigned long s_magic;
	u32 s_dev;
};

struct inode {
	unsigned short i_mode;
	u32 i_rdev;
	struct super_block *i_sb;
	unsigned long i_ino;
	u32 i_generation;
	void *i_private;
};

struct kmem_cache {
	unsigned int size;
};

struct slab {
	struct kmem_cache *slab_cache;
};

struct module_memory {
	void *base;
	unsigned int size;
};

struct module {
	char name[56];
	struct module_memory mem[1]; /* the text comes first */
	struct list_head source_list;
	struct list_head target_list;
};

struct module_use {
	struct list_head target_list;
	struct module *target;
};

struct module___before_6_4 {
	struct {
		void *base;
		unsigned int text_size;
	} core_layout;
};

struct file_operations {
	struct module *owner;
	void *release;
};

struct file {
	const struct file_operations *f_op;
	struct address_space *f_mapping;
	struct inode *f_inode;
	void *private_data;
	struct {
		struct {
			long counter;
		} refcnt;
	} f_ref;
};

struct file___before_6_13 {
	struct {
		long counter;
	} f_count;
};

struct rb_node {
	struct rb_node *rb_right;
	struct rb_node *rb_left;
};

struct anon_vma {
	struct anon_vma *root;
	struct {
		struct {
			struct rb_node *rb_node;
		} rb_root;
	} rb_root;
};

struct anon_vma_chain {
	struct vm_area_struct *vma;
	struct rb_node rb;
};

struct vm_operations_struct {
	unsigned int (*fault)(void *fault);
};

struct vm_area_struct {
	const struct vm_operations_struct *vm_ops;
	struct anon_vma *anon_vma;
	unsigned long vm_pgoff;
	unsigned long vm_start;
	unsigned long vm_end;
	struct mm_struct *vm_mm;
	unsigned long vm_flags;
	struct file *vm_file;
};

struct unmap_desc {
	unsigned long vma_start;
	unsigned long vma_end;
};

struct pagetable_move_control {
	struct vm_area_struct *old;
	unsigned long old_addr;
	unsigned long old_end;
	unsigned long new_addr;
	unsigned long len_in;
};

struct mmap_action {
	struct {
		unsigned long start;
		unsigned long start_pfn;
		unsigned long size;
	} remap;
};

struct vm_fault {
	struct vm_area_struct *vma;
	unsigned long address;
	struct page *page;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct pipe_buffer {
	struct page *page;
};

struct pipe_inode_info {
	struct pipe_buffer *bufs;
};

struct cred {
	kuid_t uid;
};

struct kernfs_node {
	struct kernfs_node *parent;
	const char *name;
	u64 id;
	void *priv;
};

struct kernfs_node___since_6_15 {
	struct kernfs_node *__parent;
};

struct cgroup {
	int level;
	struct cgroup *ancestors[0];
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct thread_info {
	u32 status;
	u64 preempt_count;
};

struct task_io_accounting {
	u64 syscw;
};

struct task_struct {
	struct mm_struct *active_mm;
	struct thread_info thread_info;
	unsigned int __state;
	void *stack;
	unsigned int flags;
	int on_cpu;
	int softirq_disable_cnt;
	u64 utime;
	unsigned long nvcsw;
	unsigned long nivcsw;
	struct task_io_accounting ioac;
	struct mm_struct *mm;
	int tgid;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	u64 start_time;
	const struct cred *real_cred;
	char comm[16];
	struct files_struct *files;
	struct signal_struct *signal;
	struct css_set *cgroups;
	struct blk_plug *plug;
	void *worker_private;
};

struct kthread {
	void *data;
};

struct worker {
	void (*current_func)(void *work);
};

struct signal_struct {
	atomic_t live;
};

struct pt_regs {
	unsigned long ax, bx, cx, dx, si, di, r8, r9, orig_ax, ip; /* x86-64 */
	u64 regs[31], pstate, orig_x0, pc;			   /* arm64 */
	s32 syscallno;
	unsigned long sp;
};

struct kobject {
	struct kobject *parent;
	struct kernfs_node *sd;
};

struct device_dma_parameters {
	unsigned long segment_boundary_mask;
};

struct device_driver {
	const char *mod_name;
};

struct device {
	struct device_driver *driver;
	struct iommu_group *iommu_group;
	struct device_dma_parameters *dma_parms;
};

struct scatterlist {
	unsigned long page_link;
	unsigned int offset;
	unsigned int length;
	u64 dma_address;
	unsigned int dma_length;
};

struct sg_table {
	struct scatterlist *sgl;
	unsigned int orig_nents;
};

struct iommu_domain_ops {
	u64 (*iova_to_phys)(void *domain, u64 iova);
};

struct iommu_domain {
	unsigned int type;
	unsigned long pgsize_bitmap;
	const struct iommu_domain_ops *ops;
	struct {
		u64 aperture_start;
	} geometry;
};

struct iommu_group {
	struct kobject kobj;
	struct kobject *devices_kobj;
	struct list_head devices;
	int id;
	struct iommu_domain *default_domain;
	struct iommu_domain *domain;
};

struct group_device {
	struct list_head list;
	struct device *dev;
};

struct dmar_domain {
	void *pgd;
	int agaw;
	struct iommu_domain domain;
};

struct pt_iommu {
	struct iommu_domain domain;
};

struct pt_common {
	unsigned long top_of_table;
	u8 max_vasz_lg2;
	unsigned int features;
};

struct interval_tree_node {
	struct {
		void *rb_right;
		void *rb_left;
	} rb;
	unsigned long start;
	unsigned long last;
};

struct acpi_device {
};

struct viot_iommu {
};

struct io_pgtable_cfg {
	unsigned int ias;
};

struct io_pgtable_ops {
	void *iova_to_phys;
};

struct io_pgtable {
	enum io_pgtable_fmt fmt;
	void *cookie;
	struct io_pgtable_cfg cfg;
	struct io_pgtable_ops ops;
};

struct protection_domain {
	struct iommu_domain domain;
	struct {
		struct io_pgtable pgtbl;
		int mode;
		u64 *root;
		u64 *pgd;
	} iop;
};

struct protection_domain___before_6_12 {
	struct {
		struct io_pgtable_cfg pgtbl_cfg;
	} iop;
};

struct arm_lpae_io_pgtable {
	struct io_pgtable iop;
	int pgd_bits;
	int start_level;
	int bits_per_level;
	void *pgd;
};

struct bpf_array {
	void *pptrs[1];
};

struct bpf_perf_link {
	struct file *perf_file;
};

struct perf_event {
	struct trace_event_call *tp_event;
};

struct trace_event_call {
	struct list_head list;
};

struct trace_probe_event {
	struct trace_event_call call;
	struct list_head probes;
};

struct trace_kprobe {
	struct {
		struct {
			unsigned long nmissed;
		} kp;
		int nmissed;
	} rp;
	unsigned long *nhit;
	struct {
		struct list_head list;
	} tp;
};

struct bpf_prog_stats {
	struct {
		long v;
	} misses;
};

struct bpf_prog {
	struct bpf_prog_stats *stats;
};

struct trace_event_raw_mm_page_free {
	unsigned long pfn;
	unsigned int order;
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

struct bpf_iter__task_file {
	struct bpf_iter_meta *meta;
	struct file *file;
};

struct bpf_iter__task_vma {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
	struct vm_area_struct *vma;
};

struct bpf_iter__bpf_map_elem {
	struct bpf_iter_meta *meta;
	void *value;
};

#pragma clang attribute pop

#endif
