// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel side of dmguard. The state machine is in core_*.h and knows no hook; the files below
 * only turn arguments into calls to it.
 */
#include "chores.h"
#include "hooks_buddy.h"
#include "hooks_cpu.h"
#include "hooks_gate.h"
#include "hooks_iommu.h"
#include "hooks_lsm.h"

_Static_assert(!(DMG_HOOK_COUNT & (DMG_HOOK_COUNT - 1)), "hooks are indexed with a mask");

char LICENSE[] SEC("license") = "GPL";
