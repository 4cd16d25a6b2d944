/* SPDX-License-Identifier: GPL-2.0 */
/* Declares hooks. The daemon chooses the kernel function of each; see src/hook_table.c. */
#ifndef DMG_HOOK_H
#define DMG_HOOK_H

#include "misses.h"

/* A program that runs the body which follows, once the monitor is live. */
#define HOOK(section, name)                \
	INLINE void name##_body(u64 *ctx); \
	SEC(section)                       \
	int name(u64 *ctx)                 \
	{                                  \
		if (READ_ONCE(state.live)) \
			name##_body(ctx);  \
		return 0;                  \
	}                                  \
	INLINE void name##_body(u64 *ctx)

/* The same, with a twin that steps in when the kernel skips the first program. */
#define TWIN_HOOK(section, name, id)            \
	INLINE void name##_body(u64 *ctx);      \
	SEC(section)                            \
	int name(u64 *ctx)                      \
	{                                       \
		if (READ_ONCE(state.live))      \
			name##_body(ctx);       \
		leave_note(ctx);                \
		return 0;                       \
	}                                       \
	SEC(section)                            \
	int name##_twin(u64 *ctx)               \
	{                                       \
		if (twin_must_step_in(ctx, id)) \
			name##_body(ctx);       \
		return 0;                       \
	}                                       \
	INLINE void name##_body(u64 *ctx)

/* Arguments are read as numbers, so one program fits every prototype that has them there. */
INLINE u64 argument(u64 *ctx, u32 position)
{
	u64 value;

	bpf_get_func_arg(ctx, position, &value);
	return value;
}

INLINE u64 return_value(u64 *ctx)
{
	u64 value;

	bpf_get_func_ret(ctx, &value);
	return value;
}

#endif
