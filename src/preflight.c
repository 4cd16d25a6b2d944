// SPDX-License-Identifier: GPL-2.0
#include "preflight.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/syscall.h>

#include "log.h"
#include "text.h"
#include "util.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

bool switched_off_at_boot(void)
{
	char line[8192];

	text_read_line("/proc/cmdline", line, sizeof(line));
	return text_has_word(line, " =", "dmguard_off");
}

static bool is_administrator(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	return !syscall(SYS_capget, &header, sets) &&
	       sets[0].effective & CAP_TO_MASK(CAP_SYS_ADMIN);
}

/* Lockdown takes this helper away, which shows even where securityfs is not mounted. */
static bool may_read_kernel_memory(void)
{
	const struct bpf_insn read_nothing[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_X,
		  .dst_reg = BPF_REG_1,
		  .src_reg = BPF_REG_10 },
		{ .code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_1, .imm = -8 },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_2, .imm = 8 },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3 },
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	auto_close int program = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "GPL",
					       read_nothing, ARRAY_SIZE(read_nothing), NULL);

	return program >= 0;
}

static int check_program_types(void)
{
	int supported = libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_SOCKET_FILTER, NULL);

	if (supported != 1)
		return fail(
			-EPERM,
			"the bpf system call is refused: run dmguardd on the host, outside any seccomp filter or user namespace, on a kernel with CONFIG_BPF_SYSCALL");
	if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL) != 1)
		return fail(
			-EPERM,
			"this kernel refuses BPF tracing programs: use one with CONFIG_BPF_EVENTS, and let the security policy allow them");
	if (!may_read_kernel_memory())
		return fail(
			-EPERM,
			"kernel lockdown forbids BPF to read kernel memory: boot with lockdown=integrity in place of lockdown=confidentiality");
	return 0;
}

int preflight(void)
{
	if (!is_administrator())
		return fail(-EPERM, "not root: run dmguardd as root, for example with sudo");
	if (access("/proc/self/pagemap", F_OK) || access("/sys/kernel", F_OK))
		return fail(
			-ENOENT,
			"/proc or /sys is missing: mount both, on a kernel with CONFIG_PROC_PAGE_MONITOR");
	if (access(KERNEL_BTF, R_OK))
		return fail(-ENOENT, "this kernel has no BTF at " KERNEL_BTF
				     ": boot one that was built with CONFIG_DEBUG_INFO_BTF=y");
	return check_program_types();
}
