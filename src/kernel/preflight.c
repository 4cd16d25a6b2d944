// SPDX-License-Identifier: GPL-2.0
#include "kernel/preflight.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/text.h"
#include "base/util.h"
#include "kernel/tiny_program.h"

static bool switched_off_at_boot(void)
{
	char line[8192];

	text_read_line("/proc/cmdline", line, sizeof(line));
	return text_has_word(line, " =", "dmguard_off");
}

bool is_administrator(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	return !syscall(SYS_capget, &header, sets) &&
	       sets[0].effective & CAP_TO_MASK(CAP_SYS_ADMIN);
}

static int check_program_types(struct error *error)
{
	int supported = libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_SOCKET_FILTER, NULL);

	if (supported != 1)
		return error_set(
			error,
			"the bpf system call is refused: run dmguardd on the host, outside any seccomp filter or user namespace, on a kernel with CONFIG_BPF_SYSCALL");
	if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL) != 1)
		return error_set(
			error,
			"this kernel refuses BPF tracing programs: use one with CONFIG_BPF_EVENTS, and let the security policy allow them");
	if (!tiny_may_read_kernel_memory())
		return error_set(
			error,
			"kernel lockdown forbids BPF to read kernel memory: boot with lockdown=integrity in place of lockdown=confidentiality");
	return 0;
}

int preflight_machine(struct error *error)
{
	if (switched_off_at_boot())
		return error_set(
			error,
			"dmguard_off is on the kernel command line, so nothing is loaded: boot without it to run the monitor");
	if (access("/proc/self/pagemap", F_OK) || access("/sys/kernel", F_OK))
		return error_set(
			error,
			"/proc or /sys is missing: mount both, on a kernel with CONFIG_PROC_PAGE_MONITOR");
	return is_administrator() ? check_program_types(error) : 0;
}

int preflight(struct error *error)
{
	if (preflight_machine(error))
		return -EPERM;
	if (!is_administrator())
		return error_set(error, "not root: run %s as root, for example with sudo",
				 program_invocation_short_name);
	return 0;
}

/*
 * bpf_for_each_map_elem() calls back into the program. With clang's CFI that call panics, unless
 * the JIT gives callbacks a type hash.
 */
static bool cfi_forbids_callbacks(const struct kernel *kernel)
{
	unsigned long long address;

	return kernel_symbol(kernel, "report_cfi_failure") &&
	       !kernel_symbol(kernel, "cfi_get_func_hash") &&
	       !kernel_lists_symbol("cfi_bpf_subprog_hash", &address);
}

int preflight_kernel(const struct kernel *kernel, struct error *error)
{
	if (!kernel_symbol(kernel, "bpf_map_lookup_percpu_elem"))
		return error_set(
			error,
			"this kernel's BPF is too old, or the BTF is not a kernel's: use Linux 6.1 or later with CONFIG_BPF_SYSCALL");
	if (!kernel->has_trampolines && !kernel->has_kprobes)
		return error_set(
			error,
			"this kernel lets BPF attach to no function: use one with CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS or CONFIG_KPROBE_EVENTS");
	if (cfi_forbids_callbacks(kernel))
		return error_set(
			error,
			"this kernel's control-flow integrity would panic on a BPF callback: use one whose BPF JIT supports CFI, with CONFIG_KALLSYMS_ALL to show that it does");
	return 0;
}
