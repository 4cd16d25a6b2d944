// SPDX-License-Identifier: GPL-2.0
/* Brings the monitor up, on kprobes where trampolines fail, and proves that its hooks fire. */
#include "monitor_internal.h"

#include <string.h>
#include <sys/mman.h>

#include "btf_excerpt.h"
#include "log.h"
#include "mode_check.h"
#include "preflight.h"
#include "selftest.h"
#include "util.h"

static int test_hooks(struct monitor *monitor, bool on_request)
{
	bool answers = !monitor_command(monitor, DMG_COMMAND_CALL_CORE, 0, 0);

	for (int id = 0; id < DMG_HOOK_COUNT; id++)
		if (hook_specs[id].group == GROUP_CORE &&
		    monitor->hooks.plan.all[id].state == HOOK_LIVE)
			monitor->hooks.plan.all[id].proof = answers ? PROOF_FIRED : PROOF_SILENT;
	return selftest_run(&monitor->hooks, on_request);
}

/* Records are made already, so the hooks stay, and a device's can no longer get anybody killed. */
int monitor_selftest(struct monitor *monitor)
{
	int error = test_hooks(monitor, true);

	if (monitor->hooks.plan.all[DMG_HOOK_IOMMU_UNMAP].proof == PROOF_SILENT)
		monitor_state(monitor)->device_records_doubtful = true;
	return error;
}

static int go_live(struct monitor *monitor, enum dmg_mode mode, struct obstacle *obstacle)
{
	const struct hook_plan *plan = &monitor->hooks.plan;

	for (int id = 0; id < DMG_HOOK_COUNT; id++)
		if (plan->all[id].state == HOOK_LIVE && plan->all[id].proof == PROOF_SILENT &&
		    hook_specs[id].need == NEED_VITAL)
			hooks_lose(&monitor->hooks, id, GAP_SILENT);

	const struct hook *gap = plan_fatal_gap(plan);

	if (gap)
		return fail(-ENOTSUP, "cannot watch %s, since %s", gap->function,
			    hook_obstacle(gap).text);

	int error = mode_check_attached(mode, plan, obstacle);

	if (error)
		return error;
	for (int hook = DMG_HOOK_IMPORT; hook <= DMG_HOOK_ATTACH_ENTRY; hook++)
		monitor_state(monitor)->imports_unseen |= plan->all[hook].state == HOOK_MISSING;
	__atomic_store_n(&monitor_state(monitor)->live, true, __ATOMIC_SEQ_CST);
	/* A failure is lost coverage, and the walk is tried again later. */
	if (!plan_vital_gap(plan, GROUP_CPU))
		monitor_iterate(monitor, ITERATE_ADOPT, NULL, NULL);
	return 0;
}

/* One try at starting. It fails with -ERESTART when further hooks are to be tried on kprobes. */
struct attempt {
	const struct kernel *kernel;
	const struct policy *policy;
	enum dmg_mode mode;
	uint64_t avoid_trampolines;
};

static bool falls_back_to_kprobes(struct attempt *attempt, uint64_t hooks)
{
	const struct kernel *kernel = attempt->kernel;

	if (!kernel->has_kprobes || !kernel->has_trampolines ||
	    !(hooks & ~attempt->avoid_trampolines))
		return false;
	attempt->avoid_trampolines |= hooks;
	return true;
}

struct dmguard_bpf *monitor_open_programs(const struct monitor *monitor)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", monitor->excerpt);

	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = path);

	return hooks_claim_sections() ? NULL : dmguard_bpf__open_opts(&options);
}

/* libbpf reads the file only as it loads. */
static bool write_excerpt(const struct monitor *monitor, const struct kernel *kernel)
{
	struct btf *excerpt = btf_excerpt(kernel->btf, bpf_object__btf(monitor->bpf->obj));
	__u32 size = 0;
	const void *bytes = excerpt ? btf__raw_data(excerpt, &size) : NULL;
	bool written = bytes && write(monitor->excerpt, bytes, size) == size;

	btf__free(excerpt);
	return written;
}

/* The kernel does not say which program it refused, as for one with too many arguments. */
static int load(struct monitor *monitor, struct attempt *attempt)
{
	monitor->bpf = monitor->excerpt < 0 ? NULL : monitor_open_programs(monitor);
	if (!monitor->bpf || !write_excerpt(monitor, attempt->kernel))
		return fail(-ENOMEM, "cannot prepare the BPF programs: %s", strerror(errno));

	int error = monitor_configure(monitor, attempt->kernel, attempt->policy, attempt->mode);

	if (error)
		return error;
	error = dmguard_bpf__load(monitor->bpf);
	if (!error)
		return 0;
	if (error != -ENOMEM && falls_back_to_kprobes(attempt, ALL_HOOKS))
		return -ERESTART;
	return fail(
		-ENOTSUP,
		"the kernel refused the monitor's BPF programs (%s): it needs Linux 6.1 or later with CONFIG_BPF_JIT, and --verbose shows the details",
		strerror(-error));
}

static int attach(struct monitor *monitor, struct attempt *attempt)
{
	const struct hook *core = &monitor->hooks.plan.all[DMG_HOOK_CORE_FIRST];
	uint64_t refused = hooks_attach(&monitor->hooks);
	int error = test_hooks(monitor, false);

	if (core->state == HOOK_MISSING || core->proof == PROOF_SILENT)
		refused = ALL_HOOKS;
	return error ?: falls_back_to_kprobes(attempt, refused) ? -ERESTART : 0;
}

static int try_to_start(struct monitor **result, struct attempt *attempt, struct obstacle *obstacle)
{
	struct monitor *monitor = calloc(1, sizeof(*monitor));

	if (!monitor)
		return fail(-ENOMEM, "out of memory");
	monitor->excerpt = memfd_create("dmguard-btf", MFD_CLOEXEC);
	plan_hooks(&monitor->hooks.plan, attempt->kernel, attempt->mode,
		   attempt->avoid_trampolines);

	int error =
		mode_check_planned(attempt->mode, attempt->kernel, &monitor->hooks.plan, obstacle);

	error = error ?: load(monitor, attempt);
	error = error ?: monitor_prepare(monitor);
	error = error ?: attach(monitor, attempt);
	error = error ?: go_live(monitor, attempt->mode, obstacle);
	if (error)
		monitor_free(monitor);
	else
		*result = monitor;
	return error;
}

int monitor_start(struct monitor **result, const struct monitor_options *options,
		  const struct policy *policy, enum dmg_mode mode, struct obstacle *obstacle)
{
	auto_kernel struct kernel kernel = {};
	struct attempt attempt = { &kernel, policy, mode, options->kprobes ? ALL_HOOKS : 0 };
	struct obstacle fatal;
	int error;

	obstacle->text[0] = '\0';
	if (kernel_open(&kernel, options->btf_path, &fatal) || preflight_kernel(&kernel, &fatal))
		return fail(-ENOTSUP, "%s", fatal.text);
	do
		error = try_to_start(result, &attempt, obstacle);
	while (error == -ERESTART);
	return error;
}
