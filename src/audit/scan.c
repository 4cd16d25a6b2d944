// SPDX-License-Identifier: GPL-2.0
#include "audit/scan.h"

#include <string.h>

#include "audit/progress.h"
#include "audit/reservation.h"
#include "base/util.h"

/* One process with gigabytes of them must not use up the room for the others. */
#define MOST_SUSPECTS	       (1U << 20)
#define MOST_SUSPECTS_OF_SPACE (1U << 16)

/* After the walk's own look, a suspect must be found guilty in three rounds of at most five. */
#define DECIDING_ROUNDS		 3
#define ROUND_PAUSE_MICROSECONDS 40000

#define MOST_TASK_SEARCHES 8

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

static int list_tasks(struct survey *survey)
{
	struct dmg_audit *shared = survey->inspector.shared;
	int answer;

	shared->next = 0;
	do {
		struct dmg_audit_task *tasks = reallocarray(
			survey->tasks, power_of_two_from(survey->task_count + DMG_AUDIT_BATCH),
			sizeof(*tasks));

		if (!tasks)
			return -ENOMEM;
		survey->tasks = tasks;
		answer = inspector_call(&survey->inspector, DMG_AUDIT_LIST);
		if (answer < 0)
			return answer;
		memcpy(tasks + survey->task_count, shared->tasks, shared->count * sizeof(*tasks));
		survey->task_count += shared->count;
	} while (answer == DMG_AUDIT_MORE);
	return 0;
}

static int group_tasks(struct survey *survey)
{
	survey->spaces = calloc(survey->task_count + 1, sizeof(*survey->spaces));
	if (!survey->spaces)
		return -ENOMEM;
	qsort(survey->tasks, survey->task_count, sizeof(*survey->tasks), by_space);
	for (size_t i = 0; i < survey->task_count; i++) {
		if (!i || survey->tasks[i].space != survey->tasks[i - 1].space)
			survey->spaces[survey->space_count++].tasks = &survey->tasks[i];
		survey->spaces[survey->space_count - 1].task_count++;
	}
	qsort(survey->spaces, survey->space_count, sizeof(*survey->spaces), by_first_process);
	return 0;
}

static bool lacks_its_leader(const struct address_space *space)
{
	for (size_t i = 0; i < space->task_count; i++)
		if (space->tasks[i].id == DMG_PROCESS_PID(space->tasks[i].process))
			return false;
	return true;
}

/* A process whose leader has ended may live on in threads that are newer than the list. */
static bool find_newer_task(const struct survey *survey, struct address_space *space)
{
	struct dmg_audit_task *last = &space->tasks[space->task_count - 1];
	struct dmg_audit *shared = survey->inspector.shared;
	int answer = DMG_AUDIT_MORE;

	for (shared->next = 0; answer == DMG_AUDIT_MORE;) {
		answer = inspector_call(&survey->inspector, DMG_AUDIT_LIST);
		for (size_t i = 0; answer >= 0 && i < shared->count; i++) {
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

int survey_call(const struct survey *survey, struct address_space *space,
		enum dmg_audit_command command)
{
	struct dmg_audit *shared = survey->inspector.shared;
	const struct dmg_audit_totals totals = shared->totals;
	const uint64_t next = shared->next;

	for (int searches = 0; !space->has_ended;) {
		shared->task = space->tasks[space->tasks_gone];
		shared->next = next;

		int answer = inspector_call(&survey->inspector, command);

		if (answer != DMG_AUDIT_GONE)
			return answer;
		shared->totals = totals;
		space->has_ended = ++space->tasks_gone == space->task_count &&
				   !(searches++ < MOST_TASK_SEARCHES && lacks_its_leader(space) &&
				     find_newer_task(survey, space));
	}
	return DMG_AUDIT_GONE;
}

static int keep_suspect(struct survey *survey, struct address_space *space, struct suspect suspect)
{
	size_t count = space->suspect_count;

	/* However full the list is, each process gets its first finding. */
	if (count == MOST_SUSPECTS_OF_SPACE ||
	    (count >= DMG_AUDIT_BATCH && survey->suspects_kept >= MOST_SUSPECTS)) {
		survey->suspects_over_limit++;
		return 0;
	}
	if (!(count & (count - 1))) {
		struct suspect *grown =
			reallocarray(space->suspects, count ? 2 * count : 1, sizeof(*grown));

		if (!grown)
			return -ENOMEM;
		space->suspects = grown;
	}
	space->suspects[space->suspect_count++] = suspect;
	survey->suspects_kept++;
	return 0;
}

/* A machine with no raw mapping of a plain page never needs the occupants. */
static int take_suspect(struct survey *survey, struct address_space *space,
			const struct dmg_suspect *seen)
{
	if (seen->page_state != DMG_PAGE_LIVE)
		return keep_suspect(survey, space, (struct suspect){ .seen = *seen });

	int error = occupants_list(&survey->occupants, &survey->inspector);
	const struct dmg_occupant *occupant =
		error ? NULL : occupants_find(&survey->occupants, seen->pfn);

	if (!occupant)
		return error;
	return keep_suspect(survey, space,
			    (struct suspect){ .seen = *seen, .occupant = *occupant });
}

static int walk_space(struct survey *survey, struct address_space *space)
{
	struct dmg_audit *shared = survey->inspector.shared;
	int answer = DMG_AUDIT_MORE;

	for (shared->next = 0; answer == DMG_AUDIT_MORE;) {
		progress_show("Walking address space %zu of %zu, %llu pages so far",
			      (size_t)(space - survey->spaces) + 1, survey->space_count,
			      shared->totals.pages);
		answer = survey_call(survey, space, DMG_AUDIT_WALK);
		if (answer < 0)
			return answer;

		/* Listing the occupants overwrites the count. */
		size_t count = answer == DMG_AUDIT_GONE ? 0 : shared->count;

		for (size_t i = 0; i < count; i++) {
			int error = take_suspect(survey, space, &shared->suspects[i]);

			if (error)
				return error;
		}
	}
	survey->spaces_ended += answer == DMG_AUDIT_GONE;
	return 0;
}

/* One that only matched an occupant has not been found wrong yet, as that list ages. */
static void note_unconfirmed(struct survey *survey, const struct address_space *space,
			     const struct suspect *suspect)
{
	if (suspect->seen.page_state == DMG_PAGE_LIVE || suspect->innocent_rounds) {
		survey->suspects_dismissed++;
		return;
	}
	survey->suspects_unconfirmed++;
	survey->unconfirmed_pid = DMG_PROCESS_PID(space->tasks->process);
}

/* Drops the suspects that are cleared. Returns how many are still in doubt, or an error. */
static long look_again(struct survey *survey, struct address_space *space)
{
	struct dmg_audit *shared = survey->inspector.shared;
	size_t kept = 0;
	long doubtful = 0;

	for (size_t i = 0; i < space->suspect_count; i++) {
		struct suspect suspect = space->suspects[i];

		if (suspect.guilty_rounds < DECIDING_ROUNDS) {
			progress_show("Confirming %zu suspect pages", survey->suspects_kept);
			shared->suspect = suspect.seen;
			shared->occupant = suspect.occupant;

			int answer = survey_call(survey, space, DMG_AUDIT_LOOK);

			if (answer < 0)
				return answer;
			if (answer == DMG_AUDIT_GONE) {
				note_unconfirmed(survey, space, &suspect);
				continue;
			}
			if (shared->suspect.page_state != DMG_PAGE_LIVE) {
				suspect.seen = shared->suspect;
				suspect.guilty_rounds++;
			} else if (++suspect.innocent_rounds == DECIDING_ROUNDS) {
				survey->suspects_dismissed++;
				continue;
			}
		}
		doubtful += suspect.guilty_rounds < DECIDING_ROUNDS;
		space->suspects[kept++] = suspect;
	}
	survey->suspects_kept -= space->suspect_count - kept;
	space->suspect_count = kept;
	return doubtful;
}

static int confirm_suspects(struct survey *survey)
{
	for (bool in_doubt = survey->suspects_kept; in_doubt;) {
		usleep(ROUND_PAUSE_MICROSECONDS);
		in_doubt = false;
		for (size_t i = 0; i < survey->space_count; i++) {
			long doubtful = look_again(survey, &survey->spaces[i]);

			if (doubtful < 0)
				return (int)doubtful;
			in_doubt |= doubtful != 0;
		}
	}
	return 0;
}

int survey_run(struct survey *survey, const char *btf_path, struct obstacle *obstacle)
{
	struct ballast ballast;

	*survey = (struct survey){};
	progress_show("Loading the audit's program");
	ballast_take(&ballast);

	int error = inspector_open(&survey->inspector, btf_path, obstacle);

	ballast_drop(&ballast);
	if (error)
		return error;
	error = list_tasks(survey) ?: group_tasks(survey);
	for (size_t i = 0; !error && i < survey->space_count; i++)
		error = walk_space(survey, &survey->spaces[i]);
	error = error ?: confirm_suspects(survey);
	return error ? blocked_by(obstacle, "cannot walk the page tables: %s", strerror(-error)) :
		       0;
}

void survey_free(struct survey *survey)
{
	for (size_t i = 0; i < survey->space_count; i++)
		free(survey->spaces[i].suspects);
	free(survey->spaces);
	free(survey->tasks);
	free(survey->occupants.by_frame);
	inspector_close(&survey->inspector);
}
