// SPDX-License-Identifier: GPL-2.0
#include "../unit.h"

#include "alert/kmsg_text.h"

#define ALERT                                                                     \
	"{'dmguard': {'kind': 'free-before-unmap', 'guilty': {'function': '%s'}," \
	"'freer': {'pid': 5, 'name': 'syz.1.5', 'context': 'task'},"              \
	"'holder': {'pid': 3, 'name': 'syz.0.3'},"                                \
	"'free_stack': ['gpu_bind_end.isra.0+0x1/0x2 [gpu]']}}"

static void assert_suspect(const char *guilty, const char *suspect)
{
	char json[512];

	snprintf(json, sizeof(json), ALERT, guilty);

	auto_json json_object *record = json_tokener_parse(json);
	auto_free char *text = kmsg_text_of_alert(record);

	assert_non_null(strstr(text, suspect));
	assert_ptr_equal(strstr(text, suspect), strstr(text, " Comm: "));
}

static void the_suspect_is_the_task_whose_stack_is_blamed(void **state)
{
	assert_suspect("gpu_bind_end", " Comm: syz.1.5 ");
	assert_suspect("gpu_bind", " Comm: syz.0.3 ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_suspect_is_the_task_whose_stack_is_blamed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
