// SPDX-License-Identifier: GPL-2.0
/* The BPF side of `dmguard audit --heap`, which measures heap randomization. It only reads. */
#include "heap/orders.h"
#include "heap/watch.h"

char LICENSE[] SEC("license") = "GPL";

char key_name[HEAP_NAME_BYTES];

/* A static key starts with its count. Finding it takes KALLSYMS_ALL, and kptr_restrict below 2. */
SEC("syscall")
int heap_read_key(void *ctx)
{
	u64 address = 0;
	s32 enabled = 0;

	if (bpf_kallsyms_lookup_name(key_name, sizeof(key_name), 0, &address) ||
	    bpf_probe_read_kernel(&enabled, sizeof(enabled), (void *)address))
		return HEAP_KEY_UNKNOWN;
	return enabled ? HEAP_KEY_ON : HEAP_KEY_OFF;
}
