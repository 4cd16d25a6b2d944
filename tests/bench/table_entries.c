// SPDX-License-Identifier: GPL-2.0
/* Prints the name and the number of entries of each BPF hash table that evicts nothing. */
#include "../workloads/must.h"

#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LARGEST_KEY 512

static long bpf(enum bpf_cmd command, union bpf_attr *attributes)
{
	return syscall(SYS_bpf, command, attributes, sizeof(*attributes));
}

/* A walk begins again when its key is deleted, so the count of a busy table can be too high. */
static unsigned long entries_of(int map)
{
	char key[LARGEST_KEY];
	union bpf_attr step;
	unsigned long entries = 0;

	memset(&step, 0, sizeof(step));
	step.map_fd = map;
	step.next_key = (uintptr_t)key;
	for (; !bpf(BPF_MAP_GET_NEXT_KEY, &step); entries++)
		step.key = (uintptr_t)key;
	return entries;
}

int main(void)
{
	static union bpf_attr next, opening, question;

	while (!bpf(BPF_MAP_GET_NEXT_ID, &next)) {
		struct bpf_map_info info = {};

		opening.map_id = next.start_id = next.next_id;
		next.next_id = 0;
		question.info.bpf_fd = must(bpf(BPF_MAP_GET_FD_BY_ID, &opening), "open a table");
		question.info.info_len = sizeof(info);
		question.info.info = (uintptr_t)&info;
		must(bpf(BPF_OBJ_GET_INFO_BY_FD, &question), "describe a table");
		if (info.type == BPF_MAP_TYPE_HASH)
			printf("%s %lu\n", info.name, entries_of((int)question.info.bpf_fd));
		close((int)question.info.bpf_fd);
	}
	return 0;
}
