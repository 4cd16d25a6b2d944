/* SPDX-License-Identifier: GPL-2.0 */
/* Denies the device to condemned processes and barred users. */
#ifndef DMG_HOOKS_LSM_H
#define DMG_HOOKS_LSM_H

#include "contain.h"

/* An LSM program attaches even when "bpf" is no active LSM, so the daemon makes each one fire. */
VERIFIED_ALONE int access_is_denied(u64 file, u32 hook)
{
	if (process_word(current_task()) == state.daemon)
		state.lsm_proofs |= 1U << (hook - DMG_HOOK_LSM_OPEN);
	if (!current_is_denied(file))
		return false;
	count(DMG_COUNT_DENIED, 1);
	return true;
}

INLINE int guard_file(u64 *ctx, enum dmg_hook hook)
{
	if (!anyone_denied() || !(u32)opaque(access_is_denied(address_of((void *)ctx[0]), hook)))
		return 0;
	return -EPERM;
}

SEC("lsm/file_open")
int deny_open(u64 *ctx)
{
	return guard_file(ctx, DMG_HOOK_LSM_OPEN);
}

SEC("lsm/mmap_file")
int deny_mmap(u64 *ctx)
{
	return guard_file(ctx, DMG_HOOK_LSM_MMAP);
}

SEC("lsm/file_ioctl")
int deny_ioctl(u64 *ctx)
{
	return guard_file(ctx, DMG_HOOK_LSM_IOCTL);
}

SEC("lsm/file_ioctl_compat")
int deny_compat_ioctl(u64 *ctx)
{
	return guard_file(ctx, DMG_HOOK_LSM_IOCTL_COMPAT);
}

#endif
