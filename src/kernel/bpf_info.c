// SPDX-License-Identifier: GPL-2.0
#include "kernel/bpf_info.h"

#include <bpf/bpf.h>

struct bpf_prog_info program_info(int program)
{
	struct bpf_prog_info info = {};
	__u32 size = sizeof(info);

	return bpf_obj_get_info_by_fd(program, &info, &size) ? (struct bpf_prog_info){} : info;
}

struct bpf_map_info map_info(int map)
{
	struct bpf_map_info info = {};
	__u32 size = sizeof(info);

	return bpf_obj_get_info_by_fd(map, &info, &size) ? (struct bpf_map_info){} : info;
}

uint64_t program_runs(int program)
{
	return program_info(program).run_cnt;
}
