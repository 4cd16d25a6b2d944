// SPDX-License-Identifier: GPL-2.0
/* Counts the kernel's BPF programs and links, or changes a pinned array. */
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "must.h"

#define MAX_WORDS 32

static int count(enum bpf_cmd next_id)
{
	union bpf_attr walk;
	int found = 0;

	memset(&walk, 0, sizeof(walk));
	for (; !syscall(SYS_bpf, next_id, &walk, sizeof(walk)); walk.start_id = walk.next_id)
		found++;
	return found;
}

static int open_pin(const char *pin)
{
	union bpf_attr object;

	memset(&object, 0, sizeof(object));
	object.pathname = (uintptr_t)pin;
	return (int)must(syscall(SYS_bpf, BPF_OBJ_GET, &object, sizeof(object)), pin);
}

static void flip(const char *pin, size_t offset)
{
	must_map(offset + 1, MAP_SHARED, open_pin(pin), 0)[offset] ^= 1;
}

/* Prints the 64-bit words of the first element, and replaces them. */
static void swap(const char *pin, int words, char **texts)
{
	unsigned long long value[MAX_WORDS] = {};
	uint32_t first = 0;
	union bpf_attr element;

	memset(&element, 0, sizeof(element));
	element.map_fd = open_pin(pin);
	element.key = (uintptr_t)&first;
	element.value = (uintptr_t)value;
	must(syscall(SYS_bpf, BPF_MAP_LOOKUP_ELEM, &element, sizeof(element)), "read");
	for (int i = 0; i < words; i++) {
		printf("%llu\n", value[i]);
		value[i] = strtoull(texts[i], NULL, 0);
	}
	must(syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &element, sizeof(element)), "write");
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "count"))
		printf("%d\n", count(BPF_PROG_GET_NEXT_ID) + count(BPF_LINK_GET_NEXT_ID));
	else if (argc == 4 && !strcmp(argv[1], "flip"))
		flip(argv[2], strtoul(argv[3], NULL, 0));
	else if (argc > 3 && argc <= 3 + MAX_WORDS && !strcmp(argv[1], "swap"))
		swap(argv[2], argc - 3, argv + 3);
	else
		errx(2, "usage: bpf_objects count | flip PIN OFFSET | swap PIN WORD...");
	return 0;
}
