// SPDX-License-Identifier: GPL-2.0
#include "../unit.h"

#include "fuzz/health_check.h"

#define TIMEOUT HEALTH_CHECK_TIMEOUT_SECONDS
#define HEALTHY "{'live': true, 'resumed': 'no'}"
#define MISSING "{'live': true, 'coverage': {'lost': ['walk_failed']}}"
#define SKIPPING                                                      \
	"{'live': true, 'coverage': {'lost': ['recursion_missed']}, " \
	"'counters': {'recursion_missed': %d}}"

static void see(struct health_check *health_check, const char *text, uint64_t now)
{
	auto_json json_object *status = json_tokener_parse(text);

	assert_non_null(status);
	health_check_see_status(health_check, status, now);
	health_check_see_time(health_check, now);
}

static void a_slow_start_is_no_death_but_later_silence_is(void **state)
{
	struct health_check health_check = {};

	health_check_see_time(&health_check, 10 * TIMEOUT);
	see(&health_check, HEALTHY, 10 * TIMEOUT);
	health_check_see_time(&health_check, 11 * TIMEOUT - 1);
	assert_string_equal(health_check.failure, "");
	health_check_see_time(&health_check, 11 * TIMEOUT);
	assert_string_equal(health_check.failure, "monitor died");
}

static void replies_that_are_not_live_are_silence(void **state)
{
	struct health_check health_check = {};

	see(&health_check, HEALTHY, 1);
	see(&health_check, "{'live': false}", 1 + TIMEOUT);
	assert_string_equal(health_check.failure, "monitor died");
}

static void a_restart_counts_only_if_it_loses_the_state(void **state)
{
	struct health_check health_check = {};

	see(&health_check, HEALTHY, 1);
	health_check_see_death(&health_check);
	see(&health_check, "{'live': true, 'resumed': 'kept'}", 2);
	assert_string_equal(health_check.failure, "");
	health_check_see_death(&health_check);
	see(&health_check, "{'live': true, 'resumed': 'rebuilt'}", 3);
	assert_string_equal(health_check.failure, "monitor died");
}

static void a_daemon_that_keeps_dying_is_dead(void **state)
{
	struct health_check health_check = {};

	see(&health_check, HEALTHY, 1);
	for (int death = 0; death <= HEALTH_CHECK_FAILED_STARTS; death++) {
		assert_string_equal(health_check.failure, "");
		health_check_see_death(&health_check);
	}
	assert_string_equal(health_check.failure, "monitor died");
}

static void a_repairable_loss_is_given_time(void **state)
{
	struct health_check health_check = {};

	see(&health_check, MISSING, 1);
	see(&health_check, HEALTHY, TIMEOUT);
	see(&health_check, MISSING, 2 * TIMEOUT);
	assert_string_equal(health_check.failure, "");
	see(&health_check, MISSING, 3 * TIMEOUT);
	assert_string_equal(health_check.failure, "coverage lost: walk_failed");
}

static void skipped_hooks_count_only_as_a_flood(void **state)
{
	const int most = HEALTH_CHECK_MISSES_PER_SECOND * TIMEOUT;
	const int counts[] = { 5, most, 2 * most, 3 * most + 1 };
	struct health_check health_check = {};
	char status[128];

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		assert_string_equal(health_check.failure, "");
		snprintf(status, sizeof(status), SKIPPING, counts[i]);
		see(&health_check, status, 1 + i * TIMEOUT);
	}
	assert_string_equal(health_check.failure, "coverage lost: recursion_missed");
}

static void any_other_loss_counts_at_once_and_for_good(void **state)
{
	struct health_check health_check = {};

	see(&health_check, "{'live': true, 'coverage': {'lost': ['undecided', 'new_cause']}}", 1);
	see(&health_check, HEALTHY, 2);
	assert_string_equal(health_check.failure, "coverage lost: new_cause");
}

static void a_loss_between_two_polls_counts(void **state)
{
	struct health_check health_check = {};

	see(&health_check, "{'live': true, 'counters': {'table_full': 0, 'ring_full': 1}}", 1);
	assert_string_equal(health_check.failure, "coverage lost: ring_full");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_slow_start_is_no_death_but_later_silence_is),
		cmocka_unit_test(replies_that_are_not_live_are_silence),
		cmocka_unit_test(a_restart_counts_only_if_it_loses_the_state),
		cmocka_unit_test(a_daemon_that_keeps_dying_is_dead),
		cmocka_unit_test(a_repairable_loss_is_given_time),
		cmocka_unit_test(skipped_hooks_count_only_as_a_flood),
		cmocka_unit_test(any_other_loss_counts_at_once_and_for_good),
		cmocka_unit_test(a_loss_between_two_polls_counts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
