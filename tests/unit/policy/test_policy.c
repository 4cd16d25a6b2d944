// SPDX-License-Identifier: GPL-2.0
#include "../unit.h"

#include "policy.h"

static struct policy parsed(const char *text)
{
	struct error error = {};
	struct policy policy = {};

	if (policy_parse(text, strlen(text), &policy, &error))
		fail_msg("%s: %s", text, error.text);
	return policy;
}

static void assert_refused(const char *text, const char *reason)
{
	struct policy policy = { .alert_burst = 7 };
	struct error error = {};

	assert_int_not_equal(policy_parse(text, strlen(text), &policy, &error), 0);
	if (!strstr(error.text, reason))
		fail_msg("\"%s\" does not say \"%s\"", error.text, reason);
	assert_int_equal(policy.alert_burst, 7);
}

static void a_mode_is_a_whole_policy(void **state)
{
	struct policy policy = parsed("{\"mode\": \"contain\"}");

	assert_int_equal(policy.mode, DMG_MODE_CONTAIN);
	assert_int_equal(policy.alert_burst, 50);
	assert_false(policy.fallback);
	assert_int_equal(parsed("{}").mode, DMG_MODE_AUDIT);
}

static void a_file_as_people_save_it_means_the_same(void **state)
{
	assert_int_equal(
		parsed("\xef\xbb\xbf{\r\n // why\r\n \"mode\": \"Block\",\r\n} // end").mode,
		DMG_MODE_BLOCK);
}

static void the_effective_policy_reads_back(void **state)
{
	struct policy policy = parsed("{\"fallback\": true, \"limits\": {\"kills_per_minute\": 3},"
				      " \"profiles\": {\"enforce\": [\"ttm\", \"kgsl\"]}}");
	auto_json json_object *first = policy_to_json(&policy);
	struct policy again = parsed(json_object_to_json_string(first));
	auto_json json_object *second = policy_to_json(&again);

	assert_int_equal(again.kills_per_minute, 3);
	assert_true(again.fallback);
	assert_string_equal(again.enforced_profiles, "ttm kgsl ");
	assert_true(json_object_equal(first, second));
}

static void rules_reach_their_fields(void **state)
{
	struct policy policy = parsed(
		"{'modes': [{'driver': 'virtio-gpu', 'mode': 'block'},"
		"           {'domain': 'iommu', 'kind': 'map-after-free', 'mode': 'contain'}],"
		" 'exceptions': [{'module': 'a-b', 'user': 7, 'cgroup': '/c/', 'reason': 'r'}],"
		" 'require': ['iommu', 'profile:ttm', 'complete'],"
		" 'outputs': {'kmsg': {'severity': 'low'}}}");
	const struct exception *exception = &policy.exceptions[0];

	assert_int_equal(policy.mode_count, 2);
	assert_string_equal(policy.modes[0].driver, "virtio-gpu");
	assert_int_equal(policy.modes[0].domain, POLICY_ANY);
	assert_int_equal(policy.modes[0].kind, POLICY_ANY);
	assert_int_equal(policy.modes[0].mode, DMG_MODE_BLOCK);
	assert_int_equal(policy.modes[1].domain, DMG_DOMAIN_IOMMU);
	assert_int_equal(policy.modes[1].kind, DMG_MAP_AFTER_FREE);
	assert_int_equal(policy.exception_count, 1);
	assert_string_equal(exception->module, "a_b");
	assert_string_equal(exception->user, "7");
	assert_string_equal(exception->cgroup, "/c");
	assert_string_equal(exception->executable, "");
	assert_int_equal(policy.requirements, REQUIRE_IOMMU | REQUIRE_COMPLETE);
	assert_string_equal(policy.required_profiles, "ttm ");
	assert_int_equal(policy.outputs.kmsg_severity, SEVERITY_LOW);
}

static void errors_are_named(void **state)
{
	assert_refused("", "not valid JSON");
	assert_refused("{\n\"mode\" \"audit\"}", "line 2");
	assert_refused("{} {}", "after the end");
	assert_refused("[]", "JSON object");
	assert_refused("null", "JSON object");
	assert_refused("{\"mood\": 1}", "unknown key \"mood\"");
	assert_refused("{\"limits\": {\"x\": 1}}", "unknown key \"limits.x\"");
	assert_refused("{\"limits\": 1}", "\"limits\" must be an object");
	assert_refused("{\"mode\": \"kill\"}", "not \"kill\"");
	assert_refused("{\"mode\": null}", "not null");
	assert_refused("{\"mode\": \"block\\u0000x\"}", "\"mode\" must be");
	assert_refused("{\"fallback\": \"yes\"}", "true or false");
	assert_refused("{\"profiles\": {\"disable\": \"ttm\"}}", "must be a list");
	assert_refused("{\"profiles\": {\"enforce\": [\"a\", \"b c\"]}}", "item 2");
	assert_refused("{\"version\": 2}", "\"version\"");
	assert_refused("{\"limits\": {\"alert_burst\": 0}}", "from 1 to");
	assert_refused("{\"limits\": {\"kills_per_minute\": -1}}", "whole number");
	assert_refused("{\"limits\": {\"kills_per_minute\": 1.5}}", "whole number");
}

static void size_and_depth_are_limited(void **state)
{
	auto_free char *text = calloc(JSON_FILE_MAX_BYTES + 2, 1);

	assert_non_null(text);
	memset(text, '[', JSON_FILE_MAX_DEPTH + 1);
	assert_refused(text, "32 levels");
	memset(text, ' ', JSON_FILE_MAX_BYTES + 1);
	assert_refused(text, "1 MiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_mode_is_a_whole_policy),
		cmocka_unit_test(a_file_as_people_save_it_means_the_same),
		cmocka_unit_test(the_effective_policy_reads_back),
		cmocka_unit_test(rules_reach_their_fields),
		cmocka_unit_test(errors_are_named),
		cmocka_unit_test(size_and_depth_are_limited),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
