// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel side of dmguard. The state machine is in core/ and knows no hook; the hooks only turn
 * arguments into calls to it. CONTRIBUTING.md describes the folders.
 */
#include "core/dispatch.h"
#include "hooks/control.h"
#include "hooks/driver.h"
#include "hooks/gate.h"
#include "hooks/kprobes.h"
#include "hooks/lsm.h"
#include "hooks/programs.h"

_Static_assert(DMG_HOOK_COUNT <= DMG_HOOK_SLOTS, "every hook has its slot");

char LICENSE[] SEC("license") = "GPL";
