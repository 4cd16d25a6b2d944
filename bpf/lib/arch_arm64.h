/* SPDX-License-Identifier: GPL-2.0 */
/* The arm64 half of arch.h. */
#ifndef DMG_LIB_ARCH_ARM64_H
#define DMG_LIB_ARCH_ARM64_H

#define ARCH_ADDRESS_MASK     0x0003fffffffff000ULL
#define ARCH_DIRECT_MAP_ALIGN (1ULL << 27)
#define ARCH_WATCHES_ALIASES  false
#define ARCH_WATCHES_KVM      false
#define ARCH_HAS_VTD	      false
#define ARCH_HAS_SMMU	      true

/* Bit numbers in a page table entry. */
#define ARM64_TABLE	      1
#define ARM64_PRESENT_INVALID 11
#define ARM64_SPECIAL	      56
#define ARM64_OLD_PROT_NONE   58

#define ARM64_PSTATE_32_BIT 0x10

/* 6.10 moved the PROT_NONE bit. Before that, the new bit was part of a swap entry's offset. */
INLINE u32 inaccessible_bit_of(u64 inaccessible_entry)
{
	return inaccessible_entry >> ARM64_OLD_PROT_NONE & 1 ? ARM64_OLD_PROT_NONE :
							       ARM64_PRESENT_INVALID;
}

/* Only for an entry above the last level. */
INLINE u64 entry_is_huge(u64 entry)
{
	return ~entry >> ARM64_TABLE & 1;
}

INLINE u64 entry_is_special(u64 entry)
{
	return entry >> ARM64_SPECIAL & 1;
}

INLINE u64 entry_address(u64 entry, u64 mask)
{
	return entry & mask;
}

INLINE u32 task_preempt_count(struct task_struct *task)
{
	return BPF_CORE_READ(task, thread_info.preempt_count);
}

/* The fd argument of the running system call, if it is a call that can reach a driver. */
INLINE int syscall_fd(struct task_struct *task, const struct pt_regs *regs)
{
	s32 call = regs->syscallno;
	int first = (int)regs->orig_x0;
	int fifth = (int)regs->regs[4];

	if (regs->pstate & ARM64_PSTATE_32_BIT) {
		if (call == 3 || call == 4 || call == 54) /* read, write, ioctl */
			return first;
		return call == 192 ? fifth : NO_FD; /* mmap2 */
	}
	if (call == 29 || (call >= 63 && call <= 68)) /* ioctl, and the reads and writes */
		return first;
	return call == 222 ? fifth : NO_FD; /* mmap */
}

INLINE bool syscall_loads_module(const struct pt_regs *regs)
{
	return regs->syscallno == 105 || regs->syscallno == 273; /* init_module, finit_module */
}

/* A hash of the registers with which a task entered the kernel, given their address. */
INLINE u64 user_entry_hash(struct pt_regs *regs)
{
	u64 hash = mix(BPF_CORE_READ(regs, pc), BPF_CORE_READ(regs, sp));

	hash = mix(mix(hash, BPF_CORE_READ(regs, syscallno)), BPF_CORE_READ(regs, orig_x0));
	return mix(mix(hash, BPF_CORE_READ(regs, regs[1])), BPF_CORE_READ(regs, regs[2]));
}

/* For an ioctl, its command. */
INLINE u32 syscall_second_argument(struct task_struct *task, const struct pt_regs *regs)
{
	return regs->regs[1];
}

INLINE void probed_arguments(const struct pt_regs *regs, u64 arguments[PROBE_ARGUMENTS])
{
	arguments[0] = regs->regs[0];
	arguments[1] = regs->regs[1];
	arguments[2] = regs->regs[2];
	arguments[3] = regs->regs[3];
	arguments[4] = regs->regs[4];
	arguments[5] = regs->regs[5];
}

/* The seventh and eighth argument. */
INLINE void further_arguments(const struct pt_regs *regs, u64 arguments[2])
{
	arguments[0] = regs->regs[6];
	arguments[1] = regs->regs[7];
}

/* The caller of a function probed at entry, if the stack trace would omit it; otherwise 0. */
INLINE u64 unstacked_caller(const struct pt_regs *regs)
{
	return regs->regs[30];
}

INLINE u64 probed_result(const struct pt_regs *regs)
{
	return regs->regs[0];
}

/* A stack address that is the same at a call's entry and return, and so pairs the two probes. */
INLINE u64 probed_frame(const struct pt_regs *regs, u64 returning)
{
	return regs->sp;
}

/*
 * Tells apart two mms that lived at the same kernel address. The ASID will not do, as it can
 * change. These fields differ after an exec, and the fork hook drops any kill entry left at the
 * child's address.
 */
INLINE u64 mm_cookie(u64 mm)
{
	return BPF_CORE_READ((struct mm_struct *)mm, mmap_base) ^
	       (u64)BPF_CORE_READ((struct mm_struct *)mm, pgd);
}

INLINE bool is_firmware_window(u64 iova, u64 phys, u64 bytes)
{
	return false;
}

INLINE bool is_firmware_entry(u64 iova, u64 phys)
{
	return false;
}

#endif
