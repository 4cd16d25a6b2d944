// SPDX-License-Identifier: GPL-2.0
/*
 * passing_tracer FUNCTION...: attach an idle program to each function's trampoline and detach it
 * again, until SIGTERM. Then print how often. A call that is under way meanwhile loses its fexit.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static volatile sig_atomic_t is_told_to_end;

static void end_soon(int signal_number __attribute__((unused)))
{
	is_told_to_end = 1;
}

static int load_for(const char *function)
{
	const struct bpf_insn do_nothing[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_FENTRY);

	options.attach_btf_id = libbpf_find_vmlinux_btf_id(function, BPF_TRACE_FENTRY);

	int program = bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "GPL", do_nothing, 2, &options);

	if (program < 0)
		err(1, "load a program for %s", function);
	return program;
}

int main(int argc, char **argv)
{
	int programs[argc];
	unsigned long rounds = 0;

	if (argc < 2)
		errx(2, "usage: passing_tracer FUNCTION...");
	signal(SIGTERM, end_soon);
	for (int i = 1; i < argc; i++)
		programs[i] = load_for(argv[i]);
	puts("ready");
	fflush(stdout);
	do {
		int link = bpf_raw_tracepoint_open(NULL, programs[1 + rounds++ % (argc - 1)]);

		if (link < 0)
			err(1, "attach");
		close(link);
	} while (!is_told_to_end);
	printf("%lu\n", rounds);
	return 0;
}
