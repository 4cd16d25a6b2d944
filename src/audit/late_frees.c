// SPDX-License-Identifier: GPL-2.0
#include "audit/late_frees.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "audit/cpus.h"
#include "base/util.h"

#define RCU_BARRIER "/sys/module/rcutree/parameters/do_rcu_barrier"

#define CALLBACKS_MICROSECONDS 100000

/*
 * Before 6.7 a process cannot call rcu_barrier(). membarrier() waits for a grace period, except
 * with one CPU or nohz_full, and the sleep gives the callbacks time to run.
 */
static void finish_rcu_callbacks(void)
{
	auto_close int barrier = open(RCU_BARRIER, O_WRONLY | O_CLOEXEC);

	if (barrier >= 0 && write(barrier, "1", 1) == 1)
		return;
	syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
	usleep(CALLBACKS_MICROSECONDS);
}

/*
 * A per-CPU LRU batch holds a reference to each of its pages for as long as that CPU is idle.
 * MADV_COLD calls lru_add_drain() on the CPU that it runs on.
 */
static void drain_lru_batches(void)
{
	void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct cpus before;

	if (!cpus_get_affinity(&before)) {
		for (int cpu = 0, count = libbpf_num_possible_cpus(); cpu < count; cpu++)
			if (!cpus_move_to(cpu))
				madvise(page, 1, MADV_COLD);
		cpus_set_affinity(&before);
	}
	munmap(page, 1);
}

void late_frees_flush(void)
{
	finish_rcu_callbacks();
	drain_lru_batches();
}
