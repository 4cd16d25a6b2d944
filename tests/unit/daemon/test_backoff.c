// SPDX-License-Identifier: GPL-2.0
#include "../unit.h"

#include "daemon/backoff.h"

#define ATTEMPT_SECONDS 3
#define HOUR		3600

struct attack {
	uint64_t seconds;
	uint64_t loss_every; /* seconds */
	bool spoils_attempts;
};

struct outcome {
	uint64_t closed_at;
	uint64_t attempts;
};

/* Acts as the daemon does: checks after each loss, and at backoff_next_check(). */
static struct outcome simulate(struct attack attack)
{
	struct backoff backoff = {};
	struct quiet_period quiet_period;
	struct outcome outcome = {};
	uint64_t losses = 1;

	backoff_open(&backoff, &quiet_period, losses, 0, false);
	for (uint64_t now = 1; now < attack.seconds + HOUR; now++) {
		uint64_t began = now * NS_PER_SECOND;
		bool loses =
			now < attack.seconds && attack.loss_every && !(now % attack.loss_every);

		losses += loses;
		if ((!loses && began < backoff_next_check(&backoff, &quiet_period)) ||
		    !backoff_wants_attempt(&backoff, &quiet_period, losses, began))
			continue;
		outcome.attempts++;
		losses += attack.spoils_attempts && now < attack.seconds;
		now += ATTEMPT_SECONDS;
		if (losses <= backoff.seen) {
			outcome.closed_at = now;
			break;
		}
		backoff_attempt_failed(&backoff, &quiet_period, losses, began, now * NS_PER_SECOND);
	}
	return outcome;
}

static void one_loss_is_repaired_after_two_seconds(void **state)
{
	struct outcome outcome = simulate((struct attack){});

	assert_int_equal(outcome.closed_at, 2 + ATTEMPT_SECONDS);
	assert_int_equal(outcome.attempts, 1);
}

static void coverage_returns_soon_after_a_flood_of_any_length(void **state)
{
	for (uint64_t seconds = 3; seconds < 700; seconds++) {
		struct outcome outcome = simulate((struct attack){ seconds, 1, true });

		assert_in_range(outcome.closed_at, seconds, seconds + 2 + 2 * ATTEMPT_SECONDS);
	}
}

static void no_rhythm_of_losses_keeps_the_daemon_busy(void **state)
{
	for (uint64_t every = 0; every < 100; every++) {
		struct outcome outcome = simulate((struct attack){ HOUR, every, true });

		assert_true(outcome.closed_at >= HOUR);
		assert_in_range(outcome.attempts * ATTEMPT_SECONDS, HOUR / 100, HOUR / 50);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_loss_is_repaired_after_two_seconds),
		cmocka_unit_test(coverage_returns_soon_after_a_flood_of_any_length),
		cmocka_unit_test(no_rhythm_of_losses_keeps_the_daemon_busy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
