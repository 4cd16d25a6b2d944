// SPDX-License-Identifier: GPL-2.0
/*
 * tiny_vm proper|silent|stale: give a VM the pages of revoker/, and have them freed. The process
 * stops itself before that and after. The guest never uses a dangling entry to read or write.
 *
 *   proper  the driver unmaps them first
 *   silent  it clears the PTEs, but calls no MMU notifier
 *   stale   it leaves the PTEs, and KVM maps the freed pages from those only afterwards
 *
 * tiny_vm churn small|huge: do to a VM's memory all that a host rightly does, and check it.
 * tiny_vm balloon small|huge: print the nanoseconds that it takes to fault in a page and drop it.
 */
#define _GNU_SOURCE
#include "revoker/abi.h"
#include "vm.h"

#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define MADV_SOFT_OFFLINE 101

#define MEMORY	    (16UL << 20)
#define HUGE_PAGE   (2UL << 20)
#define BALLOONINGS 4

/* From Linux 6.11 on. */
#define PRE_FAULT_MEMORY _IOWR(KVMIO, 0xd5, __u64[8])

static void lose_pages(const struct vm *vm, const char *way)
{
	const size_t size = REVOKER_PAGES * VM_PAGE;
	int driver = must(open("/dev/dmguard_revoker", O_RDWR), "open the driver");
	bool is_stale = !strcmp(way, "stale");
	char *memory = must_map(size, MAP_SHARED, driver, 0);

	vm_set_slot(vm, 1, memory, size, 0);
	if (!is_stale)
		vm_touch(vm, size, true, 1);
	raise(SIGSTOP);
	must(ioctl(driver,
		   is_stale		 ? REVOKE_NOTHING :
		   strcmp(way, "proper") ? REVOKE_WITHOUT_NOTIFIERS :
					   REVOKE_PROPERLY,
		   memory),
	     "revoke");
	if (is_stale)
		must(ioctl(vm->cpu, PRE_FAULT_MEMORY, (__u64[8]){ VM_MEMORY, size }),
		     "map without a touch");
	raise(SIGSTOP);
}

static char *give_memory(const struct vm *vm, bool is_huge)
{
	char *memory = must_map_anonymous(MEMORY + HUGE_PAGE, MAP_PRIVATE);

	memory += -(unsigned long)memory % HUGE_PAGE;
	must(madvise(memory, MEMORY, is_huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE),
	     "choose the page size");
	vm_set_slot(vm, 1, memory, MEMORY, 0);
	return memory;
}

static void set(const char *path, const char *value)
{
	int file = must(open(path, O_WRONLY), path);

	must(write(file, value, strlen(value)), path);
	close(file);
}

static void expect_and_renew(const struct vm *vm, __u32 *value, const char *after)
{
	if (vm_touch(vm, MEMORY, false, 0) != *value * (MEMORY / VM_PAGE))
		errx(1, "the guest's memory is wrong after %s", after);
	vm_touch(vm, MEMORY, true, ++*value);
}

static void merge(char *memory)
{
	int count = must(open("/sys/kernel/mm/ksm/pages_sharing", O_RDONLY), "KSM");
	char text[32] = "";

	must(madvise(memory, MEMORY, MADV_MERGEABLE), "merge");
	set("/sys/kernel/mm/ksm/pages_to_scan", "2000");
	set("/sys/kernel/mm/ksm/run", "1");
	while (must(pread(count, text, sizeof(text) - 1, 0), "KSM") < (long)strlen("1000\n"))
		usleep(20000);
	set("/sys/kernel/mm/ksm/run", "0");
}

static void churn(const struct vm *vm, char *memory)
{
	__u32 value = 0;

	expect_and_renew(vm, &value, "its start");
	must(madvise(memory, MEMORY, MADV_DONTNEED), "balloon");
	value = 0;
	expect_and_renew(vm, &value, "ballooning");
	vm_set_slot(vm, 1, memory, MEMORY, KVM_MEM_LOG_DIRTY_PAGES);
	expect_and_renew(vm, &value, "dirty logging");
	vm_set_slot(vm, 1, memory, MEMORY, 0);
	expect_and_renew(vm, &value, "its end");
	vm_set_slot(vm, 1, memory, 0, 0);
	vm_set_slot(vm, 1, memory, MEMORY, 0);
	expect_and_renew(vm, &value, "a new slot");
	if (!must(fork(), "fork"))
		_exit(0);
	must_reap_child();
	expect_and_renew(vm, &value, "a fork");
	set("/proc/sys/vm/compact_memory", "1");
	/* Compaction may find nothing to move. */
	must(madvise(memory, 4 * VM_PAGE, MADV_SOFT_OFFLINE), "migrate");
	expect_and_renew(vm, &value, "migration");
	/* On Linux 6.1 the first call only ages what the guest has touched. */
	for (int call = 0; call < 2; call++)
		must(madvise(memory, MEMORY, MADV_PAGEOUT), "swap");
	expect_and_renew(vm, &value, "swapping");
	merge(memory);
	expect_and_renew(vm, &value, "KSM");
}

static void time_ballooning(const struct vm *vm, char *memory)
{
	struct timespec start, end;

	for (int round = 0; round <= BALLOONINGS; round++) {
		if (round == 1)
			clock_gettime(CLOCK_MONOTONIC, &start);
		vm_touch(vm, MEMORY, true, 1);
		must(madvise(memory, MEMORY, MADV_DONTNEED), "balloon");
	}
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%ld\n", ((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec) /
				(long)(BALLOONINGS * MEMORY / VM_PAGE));
}

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "what is to happen?");

	struct vm vm = vm_create();

	if (argc == 2)
		lose_pages(&vm, argv[1]);
	else if (!strcmp(argv[1], "churn"))
		churn(&vm, give_memory(&vm, !strcmp(argv[2], "huge")));
	else
		time_ballooning(&vm, give_memory(&vm, !strcmp(argv[2], "huge")));
	return 0;
}
