// SPDX-License-Identifier: GPL-2.0
#include "daemon/backoff.h"

#include "base/util.h"

#define FIRST_PATIENCE_NS	    (2 * NS_PER_SECOND)
#define MOST_PATIENCE_NS	    (1024 * NS_PER_SECOND)
#define MOST_SUPERVISED_PATIENCE_NS (8 * NS_PER_SECOND)
#define MOST_FALSE_ENDS		    10
/* While losses go on, attempts take a hundredth of the time. */
#define REST_PER_WORK 100

void episode_open(struct episode *episode, struct lull *lull, uint64_t losses, uint64_t now,
		  bool is_supervised)
{
	if (!episode->ended_at || now - episode->ended_at > MOST_PATIENCE_NS)
		episode->patience_ns = FIRST_PATIENCE_NS;
	else if (episode->patience_ns <
		 (is_supervised ? MOST_SUPERVISED_PATIENCE_NS : MOST_PATIENCE_NS))
		episode->patience_ns *= 2;
	episode->open = true;
	episode->before = episode->seen;
	episode->seen = losses;
	episode->due = now + episode->patience_ns;
	*lull = (struct lull){ .losses = losses };
}

/* Each false end doubles the wait, or well-timed losses would buy any number of attempts. */
static void await_lull(const struct episode *episode, struct lull *lull, uint64_t now)
{
	lull->due = now + (episode->patience_ns << lull->false_ends);
}

bool episode_wants_attempt(struct episode *episode, struct lull *lull, uint64_t losses,
			   uint64_t now)
{
	if (losses != lull->losses) {
		lull->losses = losses;
		await_lull(episode, lull, now);
	}
	if (!lull->due || now < lull->due)
		return now >= episode->due;
	episode->seen = losses;
	lull->due = 0;
	lull->false_ends += lull->false_ends < MOST_FALSE_ENDS;
	return true;
}

void episode_attempt_failed(struct episode *episode, struct lull *lull, uint64_t losses,
			    uint64_t began, uint64_t ended)
{
	uint64_t rest = (ended - began) * REST_PER_WORK;

	episode->seen = losses;
	episode->due = began + (rest > episode->patience_ns ? rest : episode->patience_ns);
	lull->losses = losses;
	if (lull->due)
		await_lull(episode, lull, ended);
}

uint64_t episode_next_look(const struct episode *episode, const struct lull *lull)
{
	return lull->due && lull->due < episode->due ? lull->due : episode->due;
}
