// SPDX-License-Identifier: GPL-2.0
#include "fuzz/health_check.h"

#include "base/text.h"
#include "base/util.h"

#define DIED "monitor died"
#define LOST "coverage lost: "

/*
 * Single events, of which a busy machine always loses a few. The daemon rechecks its records even
 * while they go on, and a recheck that fails is a loss of its own.
 */
#define SPORADIC "recursion_missed undecided"
/* The daemon makes up for these by itself, and sees less until it has. */
#define HEALING "walk_failed profile_missed"

static void decide(struct lookout *lookout, const char *title, const char *cause,
		   const char *reason)
{
	if (lookout->verdict[0])
		return;
	snprintf(lookout->verdict, sizeof(lookout->verdict), "%s%s", title, cause);
	lookout->reason = reason;
}

static void see_losses(struct lookout *lookout, json_object *lost, uint64_t now)
{
	const char *healing = NULL;

	for (size_t i = 0; i < json_length(lost); i++) {
		const char *cause =
			json_object_get_string(json_object_array_get_idx(lost, i)) ?: "";

		if (text_has_word(HEALING, " ", cause))
			healing = healing ?: cause;
		else if (!text_has_word(SPORADIC, " ", cause))
			decide(lookout, LOST, cause, "bugs go unseen; dmguard status says more");
	}
	lookout->degraded_since = healing ? lookout->degraded_since ?: now : 0;
	if (healing && now - lookout->degraded_since >= LOOKOUT_PATIENCE_SECONDS)
		decide(lookout, LOST, healing,
		       "the daemon cannot make up for the events it misses");
}

static void see_sporadic_losses(struct lookout *lookout, json_object *counters, uint64_t now)
{
	int64_t skipped = json_number_at(counters, "recursion_missed");
	int64_t undecided = json_number_at(counters, "undecided");
	int64_t seconds = (int64_t)(now - lookout->counted_at);

	if (lookout->counted_at && seconds < LOOKOUT_PATIENCE_SECONDS)
		return;
	if (lookout->counted_at &&
	    skipped + undecided - lookout->misses > LOOKOUT_MISSES_PER_SECOND * seconds)
		decide(lookout, LOST, skipped > undecided ? "recursion_missed" : "undecided",
		       "the monitor misses too many events to keep up");
	lookout->misses = skipped + undecided;
	lookout->counted_at = now;
}

void lookout_see_status(struct lookout *lookout, json_object *status, uint64_t now)
{
	/* Such a loss can begin and end between two looks, and what it dropped is gone. */
	static const char *const lasting_counters[] = { "table_full", "ring_full" };

	if (json_flag_at(status, "live") || !lookout->has_answered)
		lookout->live_at = now;
	lookout->has_answered = true;
	lookout->deaths_since_answer = 0;
	if (lookout->is_restarted &&
	    !text_has_word("kept replaced", " ", json_text_at(status, "resumed")))
		decide(lookout, DIED, "", "the next daemon found nothing of its state to resume");
	for (size_t i = 0; i < ARRAY_SIZE(lasting_counters); i++)
		if (json_number_at(json_at(status, "counters"), lasting_counters[i]))
			decide(lookout, LOST, lasting_counters[i],
			       "mappings or alerts were dropped; dmguard status says more");
	see_sporadic_losses(lookout, json_at(status, "counters"), now);
	see_losses(lookout, json_at(status, "coverage.lost"), now);
}

void lookout_see_death(struct lookout *lookout)
{
	lookout->is_restarted = lookout->has_answered;
	if (++lookout->deaths_since_answer > LOOKOUT_FAILED_STARTS)
		decide(lookout, DIED, "", "the daemon does not start again");
}

void lookout_see_time(struct lookout *lookout, uint64_t now)
{
	if (lookout->has_answered && now - lookout->live_at >= LOOKOUT_PATIENCE_SECONDS)
		decide(lookout, DIED, "", "the daemon does not answer, or is not live");
}
