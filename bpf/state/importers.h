/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Tracks the tasks that are importing a dma-buf. The exporter maps its pages for the importer's
 * device inside that call, before the return hook learns which pages they are. Until then their
 * owner tags must not count against the importer.
 */
#ifndef DMG_STATE_IMPORTERS_H
#define DMG_STATE_IMPORTERS_H

#include "state/misses.h"
#include "lib/task.h"

/* An import may wait for a GPU. Past this time its return is taken to have been missed. */
#define IMPORT_LIFETIME_NS (120 * NS_PER_SECOND)

/* From the task to the time at which its import began. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 256);
	__type(key, u64);
	__type(value, u64);
} importers SEC(".maps");

INLINE void begin_import(void)
{
	u64 task = (u64)current_task();
	u64 now = bpf_ktime_get_ns();

	store_element(&importers, &task, &now);
}

INLINE void end_import(void)
{
	u64 task = (u64)current_task();

	bpf_map_delete_elem(&importers, &task);
}

INLINE bool task_is_importing(void)
{
	u64 task = (u64)current_task();
	u64 *began = bpf_map_lookup_elem(&importers, &task);

	return began && bpf_ktime_get_ns() - *began < IMPORT_LIFETIME_NS;
}

/* After a missed import or free, an OWNER_CHANGED page may in fact be the driver's to map. */
INLINE u64 new_owner_losses(void)
{
	u64 losses = hook_losses(DMG_HOOK_FREE);

#pragma nounroll
	for (u32 hook = DMG_HOOK_IMPORT; hook <= DMG_HOOK_ATTACH_ENTRY; hook++)
		losses += hook_losses(hook);
	return losses;
}

INLINE bool new_owners_are_doubtful(void)
{
	return READ_ONCE(state.imports_unseen) ||
	       new_owner_losses() > READ_ONCE(state.new_owner_losses_handled);
}

#endif
