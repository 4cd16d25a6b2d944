// SPDX-License-Identifier: GPL-2.0
/*
 * The gate: asks dmguard's BPF program before a page is freed or mapped, and skips the function if
 * the verdict is no. It decides nothing itself, and its ftrace hooks exist only while a program is
 * attached. include/gate.h describes the requests.
 */
#define pr_fmt(format) KBUILD_MODNAME ": " format

#include <linux/fs.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/slab.h>

#define CREATE_TRACE_POINTS
#include "ask_trace.h"

#define COMMAND_LINE_BYTES 8192

static struct gated *const tables[] = { gated_frees, gated_maps };

#define for_each_gated(gated)                           \
	for (size_t t = 0; t < ARRAY_SIZE(tables); t++) \
		for (struct gated *gated = tables[t]; gated->name; gated++)

static unsigned int abi = DMG_GATE_ABI;
module_param(abi, uint, 0444);
MODULE_PARM_DESC(abi, "Read only: the version of the requests");

static int list_functions(char *page, const struct kernel_param *parameter)
{
	bool only_fired = parameter->arg;
	int length = 0;

	if (!gate_is_open())
		return sysfs_emit(page, "\n");
	for_each_gated(gated) {
		if (READ_ONCE(gated->armed) && (!only_fired || READ_ONCE(gated->fired)))
			length += sysfs_emit_at(page, length, "%s ", gated->name);
	}
	return length + sysfs_emit_at(page, length, "%s\n", allocations_listed(only_fired) ?: "");
}

static int refuse_value(const char *value, const struct kernel_param *parameter)
{
	return -EPERM;
}

static const struct kernel_param_ops list_ops = { .set = refuse_value, .get = list_functions };

module_param_cb(functions, &list_ops, NULL, 0444);
MODULE_PARM_DESC(functions, "Read only: the functions that are gated now");
module_param_cb(fired, &list_ops, (void *)true, 0444);
MODULE_PARM_DESC(fired, "Read only: those of them that have been called");

static char conflict[64];
module_param_string(conflict, conflict, sizeof(conflict), 0444);
MODULE_PARM_DESC(conflict, "Read only: the function that could not be gated");

DEFINE_PER_CPU(struct dmg_request, requests);
DEFINE_PER_CPU(bool, asking);

enum dmg_verdict ask(struct dmg_request *request)
{
	request->verdict = DMG_VERDICT_NONE;
	trace_dmguard_ask(request);
	return request->verdict;
}

enum dmg_verdict ask_about_driver(struct dmg_request *request)
{
	request->verdict = DMG_VERDICT_NONE;
	trace_dmguard_ask_driver(request);
	return request->verdict;
}

void skip_function(void)
{
}

enum dmg_verdict ask_about_block(enum dmg_request_type type, struct page *page, unsigned int order,
				 unsigned long ip)
{
	unsigned long flags;
	struct dmg_request *request = begin_request(type, ip, &flags);
	enum dmg_verdict verdict;

	request->block.pfn = page_to_pfn(page);
	request->block.order = order;
	verdict = ask(request);
	end_request(flags);
	return verdict;
}

static void notrace before_call(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
				struct ftrace_regs *fregs)
{
	struct gated *gated = container_of(ops, struct gated, ops);

	/* Only an NMI or a tracer can free inside a request, and then only pages of its own. */
	if (unlikely(is_inside_request()))
		return;
	if (unlikely(!READ_ONCE(gated->fired)))
		WRITE_ONCE(gated->fired, true);
	if (!gated->allows(fregs, ip))
		ftrace_regs_set_instruction_pointer(fregs, (unsigned long)gated->refusal);
}

void functions_disarm(void)
{
	for_each_gated(gated) {
		if (gated->armed)
			unregister_ftrace_function(&gated->ops);
		WRITE_ONCE(gated->armed, false);
		WRITE_ONCE(gated->fired, false);
		if (gated->ops.func)
			ftrace_free_filter(&gated->ops);
		memset(&gated->ops, 0, sizeof(gated->ops));
	}
}

/* A module can look up a symbol only through a kprobe. This one is never armed. */
int find_function(const char *name, unsigned long *address)
{
	struct kprobe probe = { .symbol_name = name, .flags = KPROBE_FLAG_DISABLED };
	int error = register_kprobe(&probe);

	if (error)
		return error;
	*address = (unsigned long)probe.addr;
	unregister_kprobe(&probe);
	return 0;
}

/*
 * Sets the filter to one function, or fails with -EINVAL if the kernel has none of that name.
 * ftrace's own lookup is only the fallback for when kprobes fail: it resolves the name of every
 * function, which takes seconds over all our hooks.
 */
static int filter_on(struct ftrace_ops *ops, const char *function)
{
	unsigned long address;
	char name[64];
	int error = find_function(function, &address);

	if (error == -ENOENT)
		return -EINVAL;
	if (!error)
		return ftrace_set_filter_ip(ops, address, false, true);
	strscpy(name, function, sizeof(name));
	return ftrace_set_filter(ops, name, strlen(name), true);
}

int functions_arm(void)
{
	for_each_gated(gated) {
		int error;

		if (gated->is_fallback && gated[-1].armed)
			continue;
		gated->ops.func = before_call;
		gated->ops.flags = GATE_FLAGS;
		error = gated->also_needs ? filter_on(&gated->ops, gated->also_needs) : 0;
		error = error ?: filter_on(&gated->ops, gated->name);
		if (error == -EINVAL)
			continue;
		error = error ?: register_ftrace_function(&gated->ops);
		if (error) {
			strscpy(conflict, gated->name, sizeof(conflict));
			return error;
		}
		WRITE_ONCE(gated->armed, true);
	}
	return 0;
}

/* The kernel does not export its command line to modules. */
static bool __init switched_off_at_boot(void)
{
	struct file *file = filp_open("/proc/cmdline", O_RDONLY, 0);
	char *line = kzalloc(COMMAND_LINE_BYTES, GFP_KERNEL);
	char *rest = line;
	loff_t position = 0;
	bool off = false;

	if (line && !IS_ERR(file))
		kernel_read(file, line, COMMAND_LINE_BYTES - 1, &position);
	while (rest && !off)
		off = !strcmp(strsep(&rest, " =\n"), "dmguard_off");
	if (!IS_ERR(file))
		filp_close(file, NULL);
	kfree(line);
	return off;
}

static int __init gate_init(void)
{
	if (switched_off_at_boot()) {
		pr_notice("not loading, since dmguard_off is on the kernel command line\n");
		return -ECANCELED;
	}
	abi = DMG_GATE_ABI;
	return drivers_init();
}

static void __exit gate_exit(void)
{
	drivers_exit();
	gate_exit_arming();
	quarantine_exit();
	divert_exit();
}

module_init(gate_init);
module_exit(gate_exit);
MODULE_DESCRIPTION("Lets dmguard refuse to free or map a page");
MODULE_LICENSE("GPL");
/* By this, and the srcversion that it brings, the service tells one gate from another. */
MODULE_VERSION(__stringify(DMG_GATE_ABI));
