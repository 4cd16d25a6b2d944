// SPDX-License-Identifier: GPL-2.0
#include "daemon/backoff.h"

#include "base/util.h"

#define INITIAL_WAIT_NS	       (2 * NS_PER_SECOND)
#define MAX_WAIT_NS	       (1024 * NS_PER_SECOND)
#define MAX_SUPERVISED_WAIT_NS (8 * NS_PER_SECOND)
#define MAX_FALSE_ENDS	       10
/* While the losses continue, repair attempts take a hundredth of the time. */
#define IDLE_PER_WORK 100

void backoff_open(struct backoff *backoff, struct quiet_period *quiet_period, uint64_t losses,
		  uint64_t now, bool is_supervised)
{
	if (!backoff->ended_at || now - backoff->ended_at > MAX_WAIT_NS)
		backoff->wait_ns = INITIAL_WAIT_NS;
	else if (backoff->wait_ns < (is_supervised ? MAX_SUPERVISED_WAIT_NS : MAX_WAIT_NS))
		backoff->wait_ns *= 2;
	backoff->open = true;
	backoff->before = backoff->seen;
	backoff->seen = losses;
	backoff->due = now + backoff->wait_ns;
	*quiet_period = (struct quiet_period){ .losses = losses };
}

/*
 * A false end is a quiet period after which the repair still failed. Each one doubles the wait, or
 * a user could time losses to force any number of attempts.
 */
static void await_quiet_period(const struct backoff *backoff, struct quiet_period *quiet_period,
			       uint64_t now)
{
	quiet_period->due = now + (backoff->wait_ns << quiet_period->false_ends);
}

bool backoff_wants_attempt(struct backoff *backoff, struct quiet_period *quiet_period,
			   uint64_t losses, uint64_t now)
{
	if (losses != quiet_period->losses) {
		quiet_period->losses = losses;
		await_quiet_period(backoff, quiet_period, now);
	}
	if (!quiet_period->due || now < quiet_period->due)
		return now >= backoff->due;
	backoff->seen = losses;
	quiet_period->due = 0;
	quiet_period->false_ends += quiet_period->false_ends < MAX_FALSE_ENDS;
	return true;
}

void backoff_attempt_failed(struct backoff *backoff, struct quiet_period *quiet_period,
			    uint64_t losses, uint64_t began, uint64_t ended)
{
	uint64_t idle = (ended - began) * IDLE_PER_WORK;

	backoff->seen = losses;
	backoff->due = began + (idle > backoff->wait_ns ? idle : backoff->wait_ns);
	quiet_period->losses = losses;
	if (quiet_period->due)
		await_quiet_period(backoff, quiet_period, ended);
}

uint64_t backoff_next_check(const struct backoff *backoff, const struct quiet_period *quiet_period)
{
	return quiet_period->due && quiet_period->due < backoff->due ? quiet_period->due :
								       backoff->due;
}
