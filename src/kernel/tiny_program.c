// SPDX-License-Identifier: GPL-2.0
#include "kernel/tiny_program.h"

#include <bpf/bpf.h>

#include "base/util.h"

#define load(instructions)                                                               \
	bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "dmguard_tiny", "GPL", instructions, \
		      ARRAY_SIZE(instructions), NULL)

int tiny_idle_program(void)
{
	const struct bpf_insn do_nothing[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};

	return load(do_nothing);
}

bool tiny_may_read_kernel_memory(void)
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
	auto_close int program = load(read_nothing);

	return program >= 0;
}

/* Such an address is small or lies in the top 2 GiB, so it fits the 32-bit return value. */
uint64_t tiny_variable_address(int id)
{
	const struct bpf_insn return_negated[] = {
		/* NOLINTNEXTLINE(misc-redundant-expression): two of the three are 0 */
		{ .code = BPF_LD | BPF_DW | BPF_IMM, .src_reg = BPF_PSEUDO_BTF_ID, .imm = id },
		{},
		{ .code = BPF_ALU64 | BPF_NEG, .dst_reg = BPF_REG_0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	auto_close int program = load(return_negated);
	LIBBPF_OPTS(bpf_test_run_opts, run);

	if (program < 0 || bpf_prog_test_run_opts(program, &run))
		return 0;
	return -(int64_t)(int32_t)run.retval;
}
