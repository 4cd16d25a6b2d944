// SPDX-License-Identifier: GPL-2.0
#include "monitor/hook_table.h"

#include "gate.h"

#define RETURN_PROBE_ENTRY     false
#define RETURN_PROBE_RETURN    true
#define RETURN_PROBE_EXIT_MMAP false
#define RETURN_PROBE_FORK      false
#define RETURN_PROBE_OWN       false

const struct hook_spec hook_specs[DMG_HOOK_COUNT] = {
#define HOOK(id, name, at, programs, in_group, its_need, ...)        \
	[DMG_HOOK_##id] = { .program = #name,                        \
			    .group = GROUP_##in_group,               \
			    .need = NEED_##its_need,                 \
			    .needs_return_probe = RETURN_PROBE_##at, \
			    __VA_ARGS__ },
#include "hook_list.h"
};
