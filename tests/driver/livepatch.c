// SPDX-License-Identifier: GPL-2.0
/*
 * Stands in for a livepatch: takes the exclusive right to redirect a function, and never uses it.
 * Write the function's name to the `livepatch` parameter, or an empty line to let go.
 */
#include <linux/ftrace.h>
#include <linux/moduleparam.h>

#include "buggy.h"

static void notrace leave_call_alone(unsigned long address, unsigned long caller,
				     struct ftrace_ops *operations, struct ftrace_regs *registers)
{
}

static struct ftrace_ops patch = { .func = leave_call_alone, .flags = FTRACE_OPS_FL_IPMODIFY };
static bool is_patched;

void buggy_unpatch(void)
{
	if (is_patched)
		unregister_ftrace_function(&patch);
	ftrace_free_filter(&patch);
	is_patched = false;
}

static int set_patched_function(const char *text, const struct kernel_param *parameter)
{
	char copy[BUGGY_NAME_SIZE];
	char *name;
	int error;

	buggy_unpatch();
	strscpy(copy, text, sizeof(copy));
	name = strim(copy);
	if (!*name)
		return 0;
	error = ftrace_set_filter(&patch, name, strlen(name), true);
	if (!error)
		error = register_ftrace_function(&patch);
	is_patched = !error;
	return error;
}

module_param_call(livepatch, set_patched_function, NULL, NULL, 0200);
