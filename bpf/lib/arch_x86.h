/* SPDX-License-Identifier: GPL-2.0 */
/* The x86-64 half of arch.h. */
#ifndef DMG_LIB_ARCH_X86_H
#define DMG_LIB_ARCH_X86_H

#define ARCH_ADDRESS_MASK     0x000ffffffffff000ULL
#define ARCH_DIRECT_MAP_ALIGN (1ULL << 30)
#define ARCH_WATCHES_ALIASES  true
#define ARCH_WATCHES_KVM      true
#define ARCH_HAS_VTD	      true
#define ARCH_HAS_SMMU	      false

/* Bit numbers in a page table entry. */
#define X86_HUGE      7
#define X86_PROT_NONE 8
#define X86_SPECIAL   9

#define X86_TS_COMPAT 2

#define ISA_WINDOW_BYTES (16 << 20)

INLINE u32 inaccessible_bit_of(u64 inaccessible_entry)
{
	return X86_PROT_NONE;
}

INLINE u64 entry_is_huge(u64 entry)
{
	return entry >> X86_HUGE & 1;
}

INLINE u64 entry_is_special(u64 entry)
{
	return entry >> X86_SPECIAL & 1;
}

/* To mitigate L1TF, an entry that is not present holds its address inverted. */
INLINE u64 entry_address(u64 entry, u64 mask)
{
	return (entry ^ (barrier_val(entry & 1) - 1)) & mask;
}

/* Unused: x86 keeps the count in a per-CPU variable. */
INLINE u32 task_preempt_count(struct task_struct *task)
{
	return 0;
}

/* The fd argument of the running system call, if it is a call that can reach a driver. */
INLINE int syscall_fd(struct task_struct *task, const struct pt_regs *regs)
{
	u64 call = regs->orig_ax;

	if (task->thread_info.status & X86_TS_COMPAT) {
		if (call == 3 || call == 4 || call == 54) /* read, write, ioctl */
			return (int)regs->bx;
		return call == 192 ? (int)regs->di : NO_FD; /* mmap2 */
	}
	if (call <= 1 || (call >= 16 && call <= 20)) /* ioctl, and the reads and writes */
		return (int)regs->di;
	return call == 9 ? (int)regs->r8 : NO_FD; /* mmap */
}

INLINE bool syscall_loads_module(const struct pt_regs *regs)
{
	return regs->orig_ax == 175 || regs->orig_ax == 313; /* init_module, finit_module */
}

/* A hash of the registers with which a task entered the kernel, given their address. */
INLINE u64 user_entry_hash(struct pt_regs *regs)
{
	u64 hash = mix(BPF_CORE_READ(regs, ip), BPF_CORE_READ(regs, sp));

	hash = mix(mix(hash, BPF_CORE_READ(regs, orig_ax)), BPF_CORE_READ(regs, di));
	return mix(mix(hash, BPF_CORE_READ(regs, si)), BPF_CORE_READ(regs, dx));
}

/* For an ioctl, its command. */
INLINE u32 syscall_second_argument(struct task_struct *task, const struct pt_regs *regs)
{
	u32 of_32_bits = barrier_val(regs->cx);

	return task->thread_info.status & X86_TS_COMPAT ? of_32_bits : regs->si;
}

INLINE void probed_arguments(const struct pt_regs *regs, u64 arguments[PROBE_ARGUMENTS])
{
	arguments[0] = regs->di;
	arguments[1] = regs->si;
	arguments[2] = regs->dx;
	arguments[3] = regs->cx;
	arguments[4] = regs->r8;
	arguments[5] = regs->r9;
}

/* The seventh and eighth argument. The stack begins with the return address. */
INLINE void further_arguments(const struct pt_regs *regs, u64 arguments[2])
{
	arguments[0] = read_kernel_u64(regs->sp + 8);
	arguments[1] = read_kernel_u64(regs->sp + 16);
}

/* The caller of a function probed at entry, if the stack trace would omit it; otherwise 0. */
INLINE u64 unstacked_caller(const struct pt_regs *regs)
{
	return 0;
}

INLINE u64 probed_result(const struct pt_regs *regs)
{
	return regs->ax;
}

/*
 * A stack address that is the same at a call's entry and return, and so pairs the two probes. By
 * the return, the return address has been popped.
 */
INLINE u64 probed_frame(const struct pt_regs *regs, u64 returning)
{
	return regs->sp - returning * sizeof(u64);
}

/* Tells apart two mms that lived at the same kernel address. */
INLINE u64 mm_cookie(u64 mm)
{
	return BPF_CORE_READ((struct mm_struct *)mm, context.ctx_id);
}

/* For floppy drives, VT-d maps the first 16 MiB for the ISA bridge, whoever owns the pages. */
INLINE bool is_firmware_window(u64 iova, u64 phys, u64 bytes)
{
	return iova == 0 && phys == 0 && bytes == ISA_WINDOW_BYTES;
}

INLINE bool is_firmware_entry(u64 iova, u64 phys)
{
	return iova == phys && iova < ISA_WINDOW_BYTES;
}

#endif
