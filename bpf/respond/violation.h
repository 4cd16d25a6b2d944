/* SPDX-License-Identifier: GPL-2.0 */
/* Gathers the offending pages and the holders of one violation, and decides on the response. */
#ifndef DMG_RESPOND_VIOLATION_H
#define DMG_RESPOND_VIOLATION_H

#include "state/actors.h"
#include "respond/contain.h"
#include "state/misses.h"
#include "respond/policy_match.h"
#include "check/page_tables.h"

INLINE bool quarantine_is_full(void)
{
	return READ_ONCE(state.held_pages) + READ_ONCE(state.kept_pages) >=
	       policy()->quarantine_limit;
}

INLINE void choose_response(struct work *work, bool held)
{
	struct dmg_finding *finding = &work->finding;

	finding->mode = ruled_mode(work);
	finding->response = held ? DMG_BLOCKED : DMG_REPORTED;
	finding->killing = finding->mode != DMG_MODE_AUDIT && !work->refused && !work->unproved &&
			   !finding->lenience && (!held || quarantine_is_full());
}

/*
 * Starts the finding unless it has a page already. Held means that the page stays unused. Where the
 * policy has different modes for its mappings, it tells of those with the strongest.
 */
INLINE void finding_open(struct work *work, const struct dmg_mapping *mapping, enum dmg_kind kind,
			 bool held)
{
	struct dmg_finding *finding = &work->finding;

	if (finding->pages && settings.has_clauses && ruled_mode(work) > finding->mode) {
		if (!finding->killing)
			finding->holder_count = 0;
		finding->mapping = *mapping;
		choose_response(work, held);
	}
	if (finding->pages)
		return;
	__builtin_memset(finding, 0, sizeof(*finding));
	finding->mapping = *mapping;
	finding->pages = 1;
	finding->located = mapping->space != 0;
	finding->kind = kind;
	finding->lenience = work->unproved ? DMG_UNPROVED : DMG_STRICT;
	choose_response(work, held);
}

INLINE void finding_excuse(struct dmg_finding *finding, enum dmg_lenience lenience)
{
	if (lenience) {
		finding->lenience = lenience;
		finding->killing = false;
	}
}

VERIFIED_ALONE int list_holder(struct dmg_finding *finding, u32 pid)
{
	for (u32 i = 0; finding && i < DMG_MAX_HOLDERS; i++) {
		if (i == finding->holder_count) {
			finding->holders[i] = pid;
			finding->holder_count++;
		}
		if (finding->holders[i] == pid)
			break;
	}
	return 0;
}

INLINE enum dmg_spared reason_to_spare(const struct dmg_mapping *mapping, u64 process,
				       bool confirmed)
{
	if (mapping->domain != DMG_DOMAIN_CPU && (!process || process_has_ended(process)))
		return DMG_SPARED_NO_PROCESS;
	if (process_is_protected(process))
		return DMG_SPARED_PROTECTED;
	/* A record that the table cannot confirm is good only while no unmap has been missed. */
	return !confirmed && READ_ONCE(state.device_records_doubtful) ? DMG_SPARED_UNCONFIRMED :
									DMG_SPARED_NOBODY;
}

/* Adds the holder of work->record to the finding, and acts on it. */
VERIFIED_ALONE int finding_add_holder(struct work *work, u32 confirmed)
{
	if (!work || (settings.has_clauses && ruled_mode(work) < work->finding.mode &&
		      ruled_mode(work) == DMG_MODE_AUDIT))
		return 0;

	const struct dmg_mapping *mapping = &work->record;
	struct dmg_finding *finding = &work->finding;
	u64 key = mapping->process;
	u64 process = mapping->process;
	u32 uid = mapping->uid;

	if (mapping->domain == DMG_DOMAIN_CPU) {
		struct task_struct *task = mm_task(mapping->space);

		key = mapping->space;
		if (task && key == finding->mapping.space)
			finding->holder_task = (u64)task;
		process = task ? process_word(task) : 0;
		uid = task ? task_uid(task) : uid;
	}
	finding->confirmed |= confirmed != 0;
	if (finding->killing && finding->response == DMG_BLOCKED && key) {
		WRITE_ONCE(state.over_limit, true);
		bar_user(uid, mapping->device);
	}

	enum dmg_spared spared = reason_to_spare(mapping, process, confirmed);

	if (!spared && finding->killing)
		spared = condemn(key, mapping->device);
	if (spared) {
		finding->spared = spared;
		return 0;
	}
	if (process)
		list_holder(finding, DMG_PROCESS_PID(process));
	if (finding->killing && finding->response == DMG_REPORTED)
		finding->response = DMG_CONTAINED;
	return 0;
}

#endif
