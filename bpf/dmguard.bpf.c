// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel side of dmguard. The state machine is in core*.h and knows no hook; the hooks
 * only turn arguments into calls to it.
 */
#include "hooks/control.h"
#include "core/dispatch.h"
#include "hooks/page_alloc.h"
#include "hooks/cpu.h"
#include "hooks/driver.h"
#include "hooks/gate.h"
#include "hooks/iommu.h"
#include "hooks/lsm.h"
#include "hooks/kprobes.h"

_Static_assert(DMG_HOOK_COUNT <= DMG_HOOK_SLOTS, "every hook has its slot");

char LICENSE[] SEC("license") = "GPL";
