// SPDX-License-Identifier: GPL-2.0
/*
 * The monitor's BPF object. The hooks in hooks/ turn a kernel function's arguments into a call to
 * core/, which knows no hook. Start with state/page.h, the state machine of a page.
 *
 * The terms that all these files use:
 *
 * PTE               A leaf entry, of any size, in a real CPU, IOMMU or GPU page table.
 * space             One such page table: an mm, an IOMMU domain or a GPU table.
 * ordinary mapping  A PTE that the kernel counts in the page's mapcount.
 * raw mapping       A PTE that it does not count: VM_PFNMAP and the like, and all device PTEs.
 * mapping           On its own, dmguard's copy of a raw mapping (state/mappings.h). It is stale
 *                   once its PTE has gone, and it dangles once its page has been freed.
 * word, meta        The 64 bits that dmguard keeps for each pfn (state/word.h).
 * token             What one raw mapping adds to the word: a count of 1, and its place.
 * suspect           A page that was freed with a count that no place explained (core/search.h).
 * owner tags        The part of it that says which driver has or had the page (state/owners.h).
 * block             The 2^order pages of one allocation or free.
 * holder            A process that can reach a page through a raw or ordinary mapping.
 * violation         A free of a mapped page, or a map of a page that must not be mapped.
 * loss              An event that was missed, or state that found no room. Each is counted.
 * gate              The module that, in block mode, asks before a free or a map (include/gate.h).
 * profile           A description of one driver's page pool and GPU tables (include/rules.h).
 * instance          One load of these programs. Two run side by side during an upgrade.
 */
#include "core/dispatch.h"
#include "hooks/control.h"
#include "hooks/driver.h"
#include "hooks/gate.h"
#include "hooks/kprobes.h"
#include "hooks/kvm.h"
#include "hooks/lsm.h"
#include "hooks/modules.h"
#include "hooks/programs.h"

_Static_assert(DMG_HOOK_COUNT <= DMG_HOOK_SLOTS, "every hook has its slot");

char LICENSE[] SEC("license") = "GPL";
