// SPDX-License-Identifier: GPL-2.0
#include "audit/scan.h"

#include <string.h>

#include "audit/progress.h"
#include "audit/reservation.h"
#include "base/util.h"

#define MAX_SUSPECTS	  (1U << 20)
#define MAX_TASK_SEARCHES 8

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int by_space(const void *left, const void *right)
{
	const struct dmg_audit_task *a = left;
	const struct dmg_audit_task *b = right;

	if (a->space != b->space)
		return COMPARE(a->space, b->space);
	return COMPARE(DMG_PROCESS_PID(a->process), DMG_PROCESS_PID(b->process));
}

static int by_first_process(const void *left, const void *right)
{
	const struct address_space *a = left;
	const struct address_space *b = right;

	return COMPARE(DMG_PROCESS_PID(a->tasks->process), DMG_PROCESS_PID(b->tasks->process));
}

static int list_tasks(struct scan *scan)
{
	struct dmg_audit *shared = scan->program.shared;
	int result;

	shared->next = 0;
	do {
		struct dmg_audit_task *tasks = reallocarray(
			scan->tasks, power_of_two_from(scan->task_count + DMG_AUDIT_BATCH),
			sizeof(*tasks));

		if (!tasks)
			return -ENOMEM;
		scan->tasks = tasks;
		result = audit_program_run(&scan->program, DMG_AUDIT_LIST);
		if (result < 0)
			return result;
		memcpy(tasks + scan->task_count, shared->tasks, shared->count * sizeof(*tasks));
		scan->task_count += shared->count;
	} while (result == DMG_AUDIT_MORE);
	return 0;
}

static int group_tasks(struct scan *scan)
{
	scan->spaces = calloc(scan->task_count + 1, sizeof(*scan->spaces));
	if (!scan->spaces)
		return -ENOMEM;
	qsort(scan->tasks, scan->task_count, sizeof(*scan->tasks), by_space);
	for (size_t i = 0; i < scan->task_count; i++) {
		if (!i || scan->tasks[i].space != scan->tasks[i - 1].space)
			scan->spaces[scan->space_count++].tasks = &scan->tasks[i];
		scan->spaces[scan->space_count - 1].task_count++;
	}
	qsort(scan->spaces, scan->space_count, sizeof(*scan->spaces), by_first_process);
	return 0;
}

static bool lacks_its_leader(const struct address_space *space)
{
	for (size_t i = 0; i < space->task_count; i++)
		if (space->tasks[i].id == DMG_PROCESS_PID(space->tasks[i].process))
			return false;
	return true;
}

/* A process whose leader has exited may live on in threads that are newer than the list. */
static bool find_newer_task(const struct scan *scan, struct address_space *space)
{
	struct dmg_audit_task *last = &space->tasks[space->task_count - 1];
	struct dmg_audit *shared = scan->program.shared;
	int result = DMG_AUDIT_MORE;

	for (shared->next = 0; result == DMG_AUDIT_MORE;) {
		result = audit_program_run(&scan->program, DMG_AUDIT_LIST);
		for (size_t i = 0; result >= 0 && i < shared->count; i++) {
			if (shared->tasks[i].space != last->space ||
			    shared->tasks[i].process != last->process)
				continue;
			*last = shared->tasks[i];
			space->tasks_gone--;
			return true;
		}
	}
	return false;
}

int scan_run_in_space(const struct scan *scan, struct address_space *space,
		      enum dmg_audit_command command)
{
	struct dmg_audit *shared = scan->program.shared;
	const struct dmg_audit_totals totals = shared->totals;
	const uint64_t next = shared->next;

	for (int searches = 0; !space->has_ended;) {
		shared->task = space->tasks[space->tasks_gone];
		shared->next = next;

		int result = audit_program_run(&scan->program, command);

		if (result != DMG_AUDIT_GONE)
			return result;
		shared->totals = totals;
		space->has_ended = ++space->tasks_gone == space->task_count &&
				   !(searches++ < MAX_TASK_SEARCHES && lacks_its_leader(space) &&
				     find_newer_task(scan, space));
	}
	return DMG_AUDIT_GONE;
}

static int keep_suspect(struct scan *scan, struct address_space *space, struct suspect suspect)
{
	size_t count = space->suspect_count;

	/* However full the list is, each process gets its first finding. */
	if (count == MAX_SUSPECTS_OF_SPACE ||
	    (count >= DMG_AUDIT_BATCH && scan->suspects_kept >= MAX_SUSPECTS)) {
		scan->suspects_over_limit++;
		return 0;
	}
	if (suspects_append(&space->suspects, &space->suspect_count, suspect))
		return -ENOMEM;
	scan->suspects_kept++;
	return 0;
}

/* Kernel-owned pages are listed only once a raw mapping of an unmarked page needs them. */
static int take_suspect(struct scan *scan, struct address_space *space,
			const struct dmg_suspect *seen)
{
	if (seen->page_state != DMG_PAGE_LIVE)
		return keep_suspect(scan, space, (struct suspect){ .seen = *seen });

	int err = kernel_pages_list(&scan->kernel_pages, &scan->program);
	const struct dmg_kernel_page *kernel_page =
		err ? NULL : kernel_pages_find(&scan->kernel_pages, seen->pfn);

	if (!kernel_page)
		return err;
	return keep_suspect(scan, space,
			    (struct suspect){ .seen = *seen, .kernel_page = *kernel_page });
}

static int walk_space(struct scan *scan, struct address_space *space)
{
	struct dmg_audit *shared = scan->program.shared;
	int result = DMG_AUDIT_MORE;

	for (shared->next = 0; result == DMG_AUDIT_MORE;) {
		progress_show("Walking address space %zu of %zu, %llu pages so far",
			      (size_t)(space - scan->spaces) + 1, scan->space_count,
			      shared->totals.pages);
		result = scan_run_in_space(scan, space, DMG_AUDIT_WALK);
		if (result < 0)
			return result;

		/* Listing the kernel-owned pages overwrites shared->count. */
		size_t count = result == DMG_AUDIT_GONE ? 0 : shared->count;

		for (size_t i = 0; i < count; i++) {
			int err = take_suspect(scan, space, &shared->suspects[i]);

			if (err)
				return err;
		}
	}
	scan->spaces_ended += result == DMG_AUDIT_GONE;
	return 0;
}

/* The list of kernel-owned pages goes stale, so a match in it alone is no evidence. */
static void note_unconfirmed(struct scan *scan, const struct address_space *space,
			     const struct suspect *suspect)
{
	if (suspect->seen.page_state == DMG_PAGE_LIVE || suspect->clean_rounds) {
		scan->suspects_dismissed++;
		return;
	}
	scan->suspects_unconfirmed++;
	scan->unconfirmed_pid = DMG_PROCESS_PID(space->tasks->process);
}

/* Drops the suspects that are cleared. Returns how many are undecided, or a negative errno. */
static long recheck_suspects(struct scan *scan, struct address_space *space)
{
	struct dmg_audit *shared = scan->program.shared;
	size_t kept = 0;
	long undecided = 0;

	for (size_t i = 0; i < space->suspect_count; i++) {
		struct suspect suspect = space->suspects[i];

		if (!suspect_is_confirmed(&suspect)) {
			progress_show("Confirming %zu suspect pages", scan->suspects_kept);
			shared->suspect = suspect.seen;
			shared->kernel_page = suspect.kernel_page;

			int result = scan_run_in_space(scan, space, DMG_AUDIT_RECHECK);

			if (result < 0)
				return result;
			if (result == DMG_AUDIT_GONE) {
				note_unconfirmed(scan, space, &suspect);
				continue;
			}
			if (!suspect_note_round(&suspect, &shared->suspect)) {
				scan->suspects_dismissed++;
				continue;
			}
		}
		undecided += !suspect_is_confirmed(&suspect);
		space->suspects[kept++] = suspect;
	}
	scan->suspects_kept -= space->suspect_count - kept;
	space->suspect_count = kept;
	return undecided;
}

static int confirm_suspects(struct scan *scan)
{
	for (bool any_undecided = scan->suspects_kept; any_undecided;) {
		usleep(ROUND_PAUSE_MICROSECONDS);
		any_undecided = false;
		for (size_t i = 0; i < scan->space_count; i++) {
			long undecided = recheck_suspects(scan, &scan->spaces[i]);

			if (undecided < 0)
				return (int)undecided;
			any_undecided |= undecided != 0;
		}
	}
	return 0;
}

int scan_run(struct scan *scan, const char *btf_path, struct error *error)
{
	struct reservation reservation;

	*scan = (struct scan){};
	progress_show("Loading the audit's program");
	reservation_take(&reservation);

	int err = audit_program_open(&scan->program, btf_path, error);

	reservation_drop(&reservation);
	if (err)
		return err;
	err = list_tasks(scan) ?: group_tasks(scan);
	for (size_t i = 0; !err && i < scan->space_count; i++)
		err = walk_space(scan, &scan->spaces[i]);
	err = err ?: confirm_suspects(scan);
	return err ? error_set(error, "cannot walk the page tables: %s", strerror(-err)) : 0;
}

void scan_free(struct scan *scan)
{
	for (size_t i = 0; i < scan->space_count; i++)
		free(scan->spaces[i].suspects);
	free(scan->spaces);
	free(scan->tasks);
	free(scan->kernel_pages.by_pfn);
	audit_program_close(&scan->program);
}
