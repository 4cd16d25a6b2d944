/* SPDX-License-Identifier: GPL-2.0 */
/* Everything that depends on the CPU architecture. */
#ifndef DMG_ARCH_H
#define DMG_ARCH_H

#include "prelude.h"

#define NO_DESCRIPTOR (-1)

#if defined(__TARGET_ARCH_x86)

#define ARCH_ADDRESS_MASK     0x000ffffffffff000ULL
#define ARCH_DIRECT_MAP_ALIGN (1ULL << 30)

/* Bit numbers in a table entry. */
#define X86_PRESENT   0
#define X86_HUGE      7
#define X86_PROT_NONE 8
#define X86_SPECIAL   9

#define X86_TS_COMPAT 2

/*
 * These are free of branches, which would multiply the verifier's paths through a run of entries.
 * An inaccessible entry still names its page, and mprotect can bring it back.
 */
INLINE u64 entry_in_use(u64 entry)
{
	return opaque(entry >> X86_PRESENT | entry >> X86_PROT_NONE) & 1;
}

INLINE u64 entry_is_huge(u64 entry)
{
	return entry >> X86_HUGE & 1;
}

INLINE u64 entry_is_special(u64 entry)
{
	return entry >> X86_SPECIAL & 1;
}

/* Against L1TF, an entry that is not present holds its address inverted. */
INLINE u64 entry_address(u64 entry, u64 mask)
{
	return (entry ^ (opaque(entry >> X86_PRESENT & 1) - 1)) & mask;
}

/* 6.2 moved the count into pcpu_hot, and 6.15 moved it back. */
extern const int __preempt_count __ksym __weak;
extern const struct pcpu_hot pcpu_hot __ksym __weak;

INLINE int preempt_count(void)
{
	if (bpf_core_field_exists(pcpu_hot.preempt_count))
		return ((struct pcpu_hot *)bpf_this_cpu_ptr(&pcpu_hot))->preempt_count;
	return *(int *)bpf_this_cpu_ptr(&__preempt_count);
}

/* The descriptor that the running system call works on, for the calls that reach a driver. */
INLINE int syscall_descriptor(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
	u64 call = regs->orig_ax;

	if (task->thread_info.status & X86_TS_COMPAT) {
		if (call == 3 || call == 4 || call == 54) /* read, write, ioctl */
			return (int)regs->bx;
		return call == 192 ? (int)regs->di : NO_DESCRIPTOR; /* mmap2 */
	}
	if (call <= 1 || (call >= 16 && call <= 20)) /* ioctl, and the reads and writes */
		return (int)regs->di;
	return call == 9 ? (int)regs->r8 : NO_DESCRIPTOR; /* mmap */
}

/* Tells two address spaces apart that lived at the same kernel address. */
INLINE u64 mm_cookie(u64 mm)
{
	return BPF_CORE_READ((struct mm_struct *)mm, context.ctx_id);
}

/* For floppy drives, VT-d gives the ISA bridge the first 16 MiB whoever owns the pages. */
INLINE bool is_firmware_window(u64 iova, u64 physical, u64 bytes)
{
	return iova == 0 && physical == 0 && bytes == 16 << 20;
}

#else
#error "dmguard has no port to this architecture"
#endif

#endif
