/* SPDX-License-Identifier: GPL-2.0 */
/* Collects the pages and the holders of one violation, and chooses the response. */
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

INLINE void choose_response(struct scratch *scratch, bool held)
{
	struct dmg_violation *violation = &scratch->violation;

	violation->mode = matched_mode(scratch);
	violation->response = held ? DMG_BLOCKED : DMG_REPORTED;
	violation->killing = violation->mode != DMG_MODE_AUDIT && !scratch->refused &&
			     !scratch->unproved && !violation->report_only &&
			     (!held || quarantine_is_full());
}

/*
 * Starts scratch->violation, unless it is open already. `held` means that the gate refuses the
 * call. If the policy gives the mappings different modes, the violation describes those with the
 * strongest.
 */
INLINE void violation_open(struct scratch *scratch, const struct dmg_mapping *mapping,
			   enum dmg_kind kind, bool held)
{
	struct dmg_violation *violation = &scratch->violation;

	if (violation->pages && settings.has_policy_rules &&
	    matched_mode(scratch) > violation->mode) {
		if (!violation->killing)
			violation->holder_count = 0;
		violation->mapping = *mapping;
		choose_response(scratch, held);
	}
	if (violation->pages)
		return;
	__builtin_memset(violation, 0, sizeof(*violation));
	violation->mapping = *mapping;
	violation->pages = 1;
	violation->located = mapping->space != 0;
	violation->kind = kind;
	violation->report_only = scratch->unproved ? DMG_UNPROVED : DMG_STRICT;
	choose_response(scratch, held);
}

INLINE void violation_set_report_only(struct dmg_violation *violation,
				      enum dmg_report_only report_only)
{
	if (report_only) {
		violation->report_only = report_only;
		violation->killing = false;
	}
}

INLINE void list_holder(struct dmg_violation *violation, u32 pid)
{
	for (u32 i = 0; i < DMG_MAX_HOLDERS; i++) {
		if (i == violation->holder_count) {
			violation->holders[i] = pid;
			violation->holder_count++;
		}
		if (violation->holders[i] == pid)
			break;
	}
}

INLINE enum dmg_spared reason_to_spare(const struct scratch *scratch, u64 process)
{
	/* An alert that comes late still names who held the mapping, but claims no kill. */
	bool is_only_named = process == scratch->past_holder && !scratch->violation.killing;

	if (!is_held_by_an_mm(scratch->mapping.domain) &&
	    (!process || (!is_only_named && process_has_ended(process))))
		return DMG_SPARED_NO_PROCESS;
	return process_is_protected(process) ? DMG_SPARED_PROTECTED : DMG_SPARED_NOBODY;
}

/* Adds the holder of scratch->mapping to the violation, and kills it if the response says so. */
GLOBAL_FUNC int violation_add_holder(struct scratch *scratch, u32 confirmed)
{
	if (!scratch ||
	    (settings.has_policy_rules && matched_mode(scratch) < scratch->violation.mode &&
	     matched_mode(scratch) == DMG_MODE_AUDIT))
		return 0;

	const struct dmg_mapping *mapping = &scratch->mapping;
	struct dmg_violation *violation = &scratch->violation;
	u64 key = mapping->process;
	u64 process = mapping->process;
	u32 uid = mapping->uid;

	if (is_held_by_an_mm(mapping->domain)) {
		key = mm_of_mapping(mapping);

		struct task_struct *task = mm_task(key);

		if (task && mapping->space == violation->mapping.space)
			violation->holder_task = (u64)task;
		process = task ? process_cookie(task) : 0;
		uid = task ? task_uid(task) : uid;
	}
	violation->confirmed |= confirmed != 0;
	if (violation->killing && violation->response == DMG_BLOCKED && key) {
		WRITE_ONCE(state.over_limit, true);
		deny_user(uid, mapping->device);
	}

	enum dmg_spared spared = reason_to_spare(scratch, process);

	if (!spared && violation->killing)
		spared = kill_holder(key, mapping->device);
	if (spared) {
		violation->spared = spared;
		return 0;
	}
	if (process)
		list_holder(violation, DMG_PROCESS_PID(process));
	if (violation->killing && violation->response == DMG_REPORTED)
		violation->response = DMG_CONTAINED;
	return 0;
}

#endif
