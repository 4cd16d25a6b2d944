// SPDX-License-Identifier: GPL-2.0
/* A policy is refused with a reason, or else printed as a policy of the same meaning. */
#include "policy.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const char *bytes, size_t length)
{
	static struct policy policy;
	struct error error = {};

	if (policy_parse(bytes, length, &policy, &error)) {
		assert(*error.text);
		return 0;
	}

	auto_json json_object *first = policy_to_json(&policy);
	const char *printed = json_object_to_json_string_ext(first, JSON_ONE_LINE);
	int result = policy_parse(printed, strlen(printed), &policy, &error);
	auto_json json_object *second = policy_to_json(&policy);

	assert(!result && json_object_equal(first, second));
	assert_harmless_on_a_terminal(printed);
	return 0;
}
