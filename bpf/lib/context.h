/* SPDX-License-Identifier: GPL-2.0 */
/* Finds out on whose behalf the CPU is running, and which device that task is calling. */
#ifndef DMG_LIB_CONTEXT_H
#define DMG_LIB_CONTEXT_H

#include "lib/per_cpu.h"
#include "lib/task.h"

#define PF_MEMALLOC 0x00000800

/* Soft interrupts are off while the network stack runs. */
#define PREEMPT_SOFTIRQ_BITS 0x0000ff00
#define SOFTIRQ_OFFSET	     0x00000100

INLINE u32 preempt_count(void)
{
	if (settings.layout.preempt_count)
		return read_kernel_s32(settings.layout.preempt_count + own_cpu_offset());
	return task_preempt_count(current_task());
}

/* 0 in task context, and a different value for each of NMI, hardirq and softirq. */
INLINE u32 interrupt_level(void)
{
	return preempt_count() & settings.layout.interrupt_bits;
}

/*
 * PREEMPT_RT counts softirqs in the task. They can be preempted there, so they are no level of
 * their own.
 */
INLINE u32 rt_softirq_count(void)
{
	if (!bpf_core_field_exists(struct task_struct, softirq_disable_cnt))
		return 0;
	return BPF_CORE_READ(current_task(), softirq_disable_cnt);
}

INLINE enum dmg_context current_context(void)
{
	if (interrupt_level() || rt_softirq_count() & SOFTIRQ_OFFSET)
		return DMG_CONTEXT_INTERRUPT;
	if (BPF_CORE_READ(current_task(), flags) & PF_KTHREAD)
		return DMG_CONTEXT_KERNEL_THREAD;
	return DMG_CONTEXT_TASK;
}

/*
 * The file that the current system call operates on, or NULL. This runs for most kernel
 * allocations, so it follows BTF pointers, which cost a sixth of bpf_probe_read_kernel().
 */
INLINE struct file *syscall_file(void)
{
	if (!settings.kernel_has_btf)
		return NULL;

	struct task_struct *task = bpf_get_current_task_btf();

	/* Reclaim runs inside a system call, but not for it. */
	if (task->flags & (PF_KTHREAD | PF_MEMALLOC))
		return NULL;

	/* First, since the verifier searches the kernel's BTF for these on each path to them. */
	struct files_struct *files = task->files;
	struct fdtable *table = files ? files->fdt : NULL;

	if (!table)
		return NULL;

	u64 open_files = address_of(table->fd);
	int fd = syscall_fd(task, (struct pt_regs *)bpf_task_pt_regs(task));

	return fd == NO_FD ? NULL : fdtable_lookup(open_files, table->max_fds, fd);
}

/* The second argument of the current system call, which for an ioctl is its command. */
INLINE u32 syscall_command(void)
{
	if (!settings.kernel_has_btf)
		return 0;

	struct task_struct *task = bpf_get_current_task_btf();

	return syscall_second_argument(task, (struct pt_regs *)bpf_task_pt_regs(task));
}

/*
 * False in an interrupt or with softirqs off. Work such as disk and network traffic maps memory
 * there on top of whichever task happens to run, and that task is not the holder.
 */
INLINE bool in_syscall_context(void)
{
	if (rt_softirq_count())
		return false;
	return !(preempt_count() & (settings.layout.interrupt_bits | PREEMPT_SOFTIRQ_BITS));
}

INLINE bool task_is_a_worker(void)
{
	return settings.kernel_has_btf &&
	       (bpf_get_current_task_btf()->flags & (PF_WQ_WORKER | PF_MEMALLOC)) == PF_WQ_WORKER;
}

/* The function of the work item that is running, or 0. */
INLINE u64 work_function(void)
{
	if (!task_is_a_worker() || !in_syscall_context())
		return 0;

	struct kthread *thread = BPF_CORE_READ(current_task(), worker_private);
	struct worker *worker = BPF_CORE_READ(thread, data);

	return (u64)BPF_CORE_READ(worker, current_func);
}

/* The character device that the current task is calling into, or NULL. */
INLINE struct file *syscall_chardev(void)
{
	struct file *file = syscall_file();

	return file_type(file) == S_IFCHR && in_syscall_context() ? file : NULL;
}

#endif
