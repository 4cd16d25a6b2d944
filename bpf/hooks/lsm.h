/* SPDX-License-Identifier: GPL-2.0 */
/* LSM hooks that deny a device to processes with a kill entry and to users with a deny entry. */
#ifndef DMG_HOOKS_LSM_H
#define DMG_HOOKS_LSM_H

#include "respond/contain.h"

GLOBAL_FUNC int access_is_denied(u64 file)
{
	if (!current_is_denied(file))
		return false;
	count(DMG_COUNT_DENIED, 1);
	return true;
}

INLINE int guard_file(u64 *ctx)
{
	if (!anyone_denied() || !(u32)barrier_val(access_is_denied(address_of((void *)ctx[0]))))
		return 0;
	return -EPERM;
}

/*
 * The daemon cannot signal a process outside its PID namespace. While such a holder exists, the
 * daemon attaches this to run whenever a task leaves a system call or a CPU.
 */
SEC("raw_tp")
int signal_kill_targets(u64 *ctx)
{
	if (anyone_denied())
		current_is_denied(0);
	return 0;
}

SEC("lsm/file_open")
int deny_open(u64 *ctx)
{
	return guard_file(ctx);
}

SEC("lsm/mmap_file")
int deny_mmap(u64 *ctx)
{
	return guard_file(ctx);
}

SEC("lsm/file_ioctl")
int deny_ioctl(u64 *ctx)
{
	return guard_file(ctx);
}

SEC("lsm/file_ioctl_compat")
int deny_compat_ioctl(u64 *ctx)
{
	return guard_file(ctx);
}

#endif
