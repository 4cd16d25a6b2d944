// SPDX-License-Identifier: GPL-2.0
#include "../unit.h"

#include "alert/alert_memory.h"

static struct alert_memory memory;

static void a_count_finds_its_own_alert_or_else_its_bug(void **state)
{
	alert_memory_add(&memory, (struct past_alert){ .bug = 1, .process = 10, .id = "first" });
	alert_memory_add(&memory, (struct past_alert){ .bug = 1, .process = 20, .id = "second" });
	assert_string_equal(alert_memory_by_bug(&memory, 1, 10)->id, "first");
	assert_string_equal(alert_memory_by_bug(&memory, 1, 30)->id, "second");
	assert_null(alert_memory_by_bug(&memory, 2, 10));
}

static void the_oldest_alert_is_forgotten(void **state)
{
	for (uint64_t signature = 1; signature <= ALERT_MEMORY_SIZE + 1; signature++)
		alert_memory_add(&memory,
				 (struct past_alert){ .signature = signature, .process = 5 });
	assert_null(alert_memory_by_signature(&memory, 1, 5));
	assert_non_null(alert_memory_by_signature(&memory, 2, 5));
	assert_null(alert_memory_by_signature(&memory, 2, 6));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_count_finds_its_own_alert_or_else_its_bug),
		cmocka_unit_test(the_oldest_alert_is_forgotten),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
