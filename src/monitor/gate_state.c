// SPDX-License-Identifier: GPL-2.0
#include "monitor/gate_state.h"

#include <fcntl.h>
#include <glob.h>

#include "base/text.h"
#include "base/util.h"

#define DRIVER_FUNCTION GATE_PARAMETERS "driver_function"

/* The functions that return pages to the allocator, each with the names that it has had. */
static const char *const free_functions[][4] = {
	{ "free_unref_page", "free_frozen_pages", "__free_frozen_pages" },
	{ "free_unref_page_list", "free_unref_folios" },
	{ "__free_pages_ok" },
};

bool gate_lists(const char *list, enum dmg_hook id, const struct hook *hook)
{
	char path[128];
	char functions[1024];

	snprintf(path, sizeof(path), GATE_PARAMETERS "%s", list);
	text_read_line(path, functions, sizeof(functions));
	if (id != DMG_HOOK_FREE)
		return text_has_word(functions, " ", hook->function);
	for (size_t i = 0; i < ARRAY_SIZE(free_functions); i++) {
		const char *const *name = free_functions[i];

		while (*name && !text_has_word(functions, " ", *name))
			name++;
		if (!*name)
			return false;
	}
	return true;
}

static bool is_livepatched(const char *function)
{
	char pattern[128];
	glob_t found = {};

	snprintf(pattern, sizeof(pattern), "/sys/kernel/livepatch/*/vmlinux/%s,*", function);

	bool patched = !glob(pattern, GLOB_NOSORT, NULL, &found);

	globfree(&found);
	return patched;
}

const char *gate_livepatched_function(const struct hook_plan *plan)
{
	for (size_t i = 0; i < ARRAY_SIZE(free_functions); i++)
		for (size_t name = 0; free_functions[i][name]; name++)
			if (is_livepatched(free_functions[i][name]))
				return free_functions[i][name];
	for (int id = 0; id < DMG_HOOK_COUNT; id++)
		if (plan->all[id].state == HOOK_GATED && is_livepatched(plan->all[id].function))
			return plan->all[id].function;
	return NULL;
}

int gate_arm(void)
{
	auto_close int parameter = open(GATE_PARAMETERS "arm", O_WRONLY | O_CLOEXEC);

	return parameter < 0 || dprintf(parameter, "1") < 0 ? -errno : 0;
}

int gate_add_driver_function(unsigned int rule, long refusal, const char *function)
{
	auto_close int parameter = open(DRIVER_FUNCTION, O_WRONLY | O_CLOEXEC);

	return parameter < 0 || dprintf(parameter, "%u %ld %s", rule, refusal, function) < 0 ?
		       -errno :
		       0;
}

void gate_remove_driver_function(unsigned int rule)
{
	auto_close int parameter = open(DRIVER_FUNCTION, O_WRONLY | O_CLOEXEC);

	if (parameter >= 0)
		dprintf(parameter, "%u", rule);
}
