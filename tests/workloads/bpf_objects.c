// SPDX-License-Identifier: GPL-2.0
/* Counts the kernel's BPF programs and links, or changes one byte of a pinned array. */
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "must.h"

static int count(enum bpf_cmd next_id)
{
	union bpf_attr walk;
	int found = 0;

	memset(&walk, 0, sizeof(walk));
	for (; !syscall(SYS_bpf, next_id, &walk, sizeof(walk)); walk.start_id = walk.next_id)
		found++;
	return found;
}

static void flip(const char *pin, size_t offset)
{
	union bpf_attr object;

	memset(&object, 0, sizeof(object));
	object.pathname = (uintptr_t)pin;

	int map = (int)must(syscall(SYS_bpf, BPF_OBJ_GET, &object, sizeof(object)), pin);

	must_map(offset + 1, MAP_SHARED, map, 0)[offset] ^= 1;
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "count"))
		printf("%d\n", count(BPF_PROG_GET_NEXT_ID) + count(BPF_LINK_GET_NEXT_ID));
	else if (argc == 4 && !strcmp(argv[1], "flip"))
		flip(argv[2], strtoul(argv[3], NULL, 0));
	else
		errx(2, "usage: bpf_objects count | flip PIN OFFSET");
	return 0;
}
