// SPDX-License-Identifier: GPL-2.0
#include "kernel/kprobe.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/text.h"
#include "base/util.h"

#define SOURCE "/sys/bus/event_source/devices/kprobe/"

int kprobe_link(int program, const char *function, bool at_return, uint64_t cookie)
{
	char type[16];
	char return_bit[32]; /* "config:N" */

	if (!text_read_line(SOURCE "type", type, sizeof(type)) ||
	    !text_read_line(SOURCE "format/retprobe", return_bit, sizeof(return_bit)) ||
	    !strchr(return_bit, ':'))
		return -ENOTSUP;

	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = strtoul(type, NULL, 10),
		.config = (uint64_t)at_return
			  << strtoul(strchr(return_bit, ':') + 1, NULL, 10) % 64,
		.kprobe_func = (uintptr_t)function,
	};
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	auto_close int event =
		(int)syscall(SYS_perf_event_open, &attributes, -1, 0, -1, PERF_FLAG_FD_CLOEXEC);

	return event < 0 ? -errno : bpf_link_create(program, event, BPF_PERF_EVENT, &options);
}
