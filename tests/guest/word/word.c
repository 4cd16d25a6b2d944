// SPDX-License-Identifier: GPL-2.0
/*
 * word: answers each line of OPERATION FIRST SECOND with what word.bpf.c calculates. An operand
 * of - is the previous answer.
 */
#include <bpf/bpf.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

typedef __u64 u64;

#include "word.skel.h"

int main(void)
{
	struct word_bpf *program = word_bpf__open_and_load();
	char texts[3][32];
	__u64 numbers[3];
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = numbers, .ctx_size_in = sizeof(numbers));

	if (!program)
		err(1, "load");
	while (scanf("%31s %31s %31s", texts[0], texts[1], texts[2]) == 3) {
		for (int i = 0; i < 3; i++)
			numbers[i] = texts[i][0] == '-' ? program->bss->result :
							  strtoull(texts[i], NULL, 10);
		if (bpf_prog_test_run_opts(bpf_program__fd(program->progs.calculate), &run))
			err(1, "run");
		printf("%llu\n", program->bss->result);
	}
	word_bpf__destroy(program);
	return 0;
}
