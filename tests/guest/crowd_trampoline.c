// SPDX-License-Identifier: GPL-2.0
/* crowd_trampoline FUNCTION: fill the function's trampoline with idle programs, say so, and wait.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	const struct bpf_insn do_nothing[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_FENTRY);
	int link;

	if (argc != 2)
		errx(2, "usage: crowd_trampoline FUNCTION");
	options.attach_btf_id = libbpf_find_vmlinux_btf_id(argv[1], BPF_TRACE_FENTRY);
	do
		link = bpf_raw_tracepoint_open(NULL, bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL,
								   "GPL", do_nothing, 2, &options));
	while (link >= 0);
	if (link != -E2BIG)
		err(1, "attach");
	puts("full");
	fflush(stdout);
	pause();
	return 0;
}
