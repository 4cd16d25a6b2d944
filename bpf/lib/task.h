/* SPDX-License-Identifier: GPL-2.0 */
/* Identifies tasks, their mms and their open files. */
#ifndef DMG_LIB_TASK_H
#define DMG_LIB_TASK_H

#include "lib/arch.h"
#include "events.h"

#define PF_WQ_WORKER 0x00000020
#define PF_KTHREAD   0x00200000

#define S_IFMT	0170000
#define S_IFCHR 0020000
#define S_IFIFO 0010000

/* Marks a file that has no device number, such as a dma-buf. */
#define DEVICE_IS_INODE (1U << 31)

INLINE struct task_struct *current_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

/*
 * Identifies a process even after its pid is reused. The top bit stays clear, so a cookie never
 * equals a kernel address and can share a key space with mms.
 */
INLINE u64 cookie_of(u64 start_time, u32 tgid)
{
	return (start_time << (DMG_PID_BITS + 1)) >> 1 | tgid;
}

INLINE u64 process_cookie(struct task_struct *task)
{
	return cookie_of(BPF_CORE_READ(task, group_leader, start_time), BPF_CORE_READ(task, tgid));
}

INLINE u32 task_uid(struct task_struct *task)
{
	return BPF_CORE_READ(task, real_cred, uid.val);
}

/* 0 for a kernel thread, which can only borrow an mm. */
INLINE u64 task_own_mm(struct task_struct *task)
{
	return BPF_CORE_READ(task, flags) & PF_KTHREAD ? 0 : (u64)BPF_CORE_READ(task, mm);
}

/* A task that uses the mm, or NULL. mm->owner exists only with CONFIG_MEMCG. */
INLINE struct task_struct *mm_task(u64 mm)
{
	struct task_struct *task = current_task();

	if (mm && task_own_mm(task) == mm)
		return task;
	if (bpf_core_field_exists(struct mm_struct, owner))
		return BPF_CORE_READ((struct mm_struct *)mm, owner);
	return NULL;
}

INLINE struct file *fdtable_lookup(u64 files, u32 count, int fd)
{
	return (u32)fd < count ? (struct file *)read_kernel_u64(files + fd * sizeof(u64)) : NULL;
}

INLINE struct file *file_of_fd(int fd)
{
	struct fdtable *table = BPF_CORE_READ(current_task(), files, fdt);

	return fdtable_lookup((u64)BPF_CORE_READ(table, fd), BPF_CORE_READ(table, max_fds), fd);
}

/* 6.13 made the count one less than the references, and negative once the file is dead. */
INLINE bool file_is_open(u64 file)
{
	struct file___before_6_13 *old = (void *)file;

	if (bpf_core_field_exists(old->f_count))
		return BPF_CORE_READ(old, f_count.counter) > 0;
	return BPF_CORE_READ((struct file *)file, f_ref.refcnt.counter) >= 0;
}

INLINE u32 file_type(struct file *file)
{
	return file ? BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT : 0;
}

/* Identifies the device or inode behind a file, the same for every open of it. 0 for no file. */
INLINE u32 file_device(struct file *file)
{
	if (!file)
		return 0;

	struct inode *inode = BPF_CORE_READ(file, f_inode);

	if ((BPF_CORE_READ(inode, i_mode) & S_IFMT) == S_IFCHR)
		return BPF_CORE_READ(inode, i_rdev);
	return (u32)mix(0, (u64)inode) | DEVICE_IS_INODE;
}

#endif
