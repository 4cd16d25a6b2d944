// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel side of dmguard. The state machine is in core*.h and knows no hook; the hooks
 * only turn arguments into calls to it.
 */
#include "chores.h"
#include "core.h"
#include "hooks_buddy.h"
#include "hooks_cpu.h"
#include "hooks_driver.h"
#include "hooks_gate.h"
#include "hooks_iommu.h"
#include "hooks_lsm.h"
#include "kprobes.h"

_Static_assert(DMG_HOOK_COUNT <= DMG_HOOK_SLOTS, "every hook has its slot");

char LICENSE[] SEC("license") = "GPL";
