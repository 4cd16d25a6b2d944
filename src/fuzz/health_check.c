// SPDX-License-Identifier: GPL-2.0
#include "fuzz/health_check.h"

#include "base/text.h"
#include "base/util.h"

#define DIED "monitor died"
#define LOST "coverage lost: "

/*
 * Losses of single events, of which a busy machine always has a few. The daemon reviews the
 * mappings even while these continue, and a review that fails counts as a loss of its own.
 */
#define SPORADIC "recursion_missed undecided"
/* Losses that the daemon repairs by itself. Until it has, the monitor sees less. */
#define REPAIRABLE "untracked_entries walk_failed profile_missed profile_late"

static void set_failure(struct health_check *health_check, const char *title, const char *cause,
			const char *reason)
{
	if (health_check->failure[0])
		return;
	snprintf(health_check->failure, sizeof(health_check->failure), "%s%s", title, cause);
	health_check->reason = reason;
}

static void see_losses(struct health_check *health_check, json_object *lost, uint64_t now)
{
	const char *repairable = NULL;

	for (size_t i = 0; i < json_length(lost); i++) {
		const char *cause =
			json_object_get_string(json_object_array_get_idx(lost, i)) ?: "";

		if (text_has_word(REPAIRABLE, " ", cause))
			repairable = repairable ?: cause;
		else if (!text_has_word(SPORADIC, " ", cause))
			set_failure(health_check, LOST, cause,
				    "bugs go unseen; dmguard status says more");
	}
	health_check->degraded_since = repairable ? health_check->degraded_since ?: now : 0;
	if (repairable && now - health_check->degraded_since >= HEALTH_CHECK_TIMEOUT_SECONDS)
		set_failure(health_check, LOST, repairable,
			    "the daemon cannot make up for the events it misses");
}

static void see_sporadic_losses(struct health_check *health_check, json_object *counters,
				uint64_t now)
{
	int64_t skipped = json_number_at(counters, "recursion_missed");
	int64_t undecided = json_number_at(counters, "undecided");
	int64_t seconds = (int64_t)(now - health_check->counted_at);

	if (health_check->counted_at && seconds < HEALTH_CHECK_TIMEOUT_SECONDS)
		return;
	if (health_check->counted_at &&
	    skipped + undecided - health_check->misses > HEALTH_CHECK_MISSES_PER_SECOND * seconds)
		set_failure(health_check, LOST,
			    skipped > undecided ? "recursion_missed" : "undecided",
			    "the monitor misses too many events to keep up");
	health_check->misses = skipped + undecided;
	health_check->counted_at = now;
}

void health_check_see_status(struct health_check *health_check, json_object *status, uint64_t now)
{
	/* Such a loss can begin and end between two polls, and what it dropped is gone for good. */
	static const char *const lasting_counters[] = { "table_full", "ring_full" };

	if (json_flag_at(status, "live") || !health_check->has_replied)
		health_check->live_at = now;
	health_check->has_replied = true;
	health_check->deaths_since_reply = 0;
	if (health_check->is_restarted &&
	    !text_has_word("kept replaced", " ", json_text_at(status, "resumed")))
		set_failure(health_check, DIED, "",
			    "the next daemon found nothing of its state to resume");
	for (size_t i = 0; i < ARRAY_SIZE(lasting_counters); i++)
		if (json_number_at(json_at(status, "counters"), lasting_counters[i]))
			set_failure(health_check, LOST, lasting_counters[i],
				    "mappings or alerts were dropped; dmguard status says more");
	see_sporadic_losses(health_check, json_at(status, "counters"), now);
	see_losses(health_check, json_at(status, "coverage.lost"), now);
}

void health_check_see_death(struct health_check *health_check)
{
	health_check->is_restarted = health_check->has_replied;
	if (++health_check->deaths_since_reply > HEALTH_CHECK_FAILED_STARTS)
		set_failure(health_check, DIED, "", "the daemon does not start again");
}

void health_check_see_time(struct health_check *health_check, uint64_t now)
{
	if (health_check->has_replied &&
	    now - health_check->live_at >= HEALTH_CHECK_TIMEOUT_SECONDS)
		set_failure(health_check, DIED, "", "the daemon does not answer, or is not live");
}
