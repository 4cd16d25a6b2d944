// SPDX-License-Identifier: GPL-2.0
#include "heap/workload.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/text.h"
#include "base/util.h"
#include "heap/statistic.h"

#define PAGE_TRIALS 256

/* A round holds about 1 KiB, so the workload takes at most a thirtieth of the available memory. */
#define MAX_ROUNDS		32768
#define AVAILABLE_KIB_PER_ROUND 32
#define MAX_SECONDS		10
#define ROUNDS_PER_CHECK	64
#define ENOUGH_CACHES		4
#define ENOUGH_SLABS		8

static void *map_anonymous(size_t bytes, int protection)
{
	return mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

/* A pipe's page is unmovable, as a driver's buffer and a page table are. */
static int recycle_kernel_pages(const struct workload_tracer *tracer)
{
	for (int trial = 0; trial < PAGE_TRIALS; trial++) {
		int freed[2];
		int next[2];

		if (pipe(freed) || pipe(next) || write(freed[1], "", 1) != 1)
			return -errno;
		close(freed[1]);
		*tracer->phase = HEAP_PHASE_KERNEL_PAGES;
		close(freed[0]);
		if (write(next[1], "", 1) != 1)
			return -errno;
		*tracer->phase = HEAP_PHASE_IDLE;
		close(next[0]);
		close(next[1]);
	}
	return 0;
}

/*
 * A new page waits in a per-CPU LRU batch, which holds a reference to it. MADV_COLD drains that
 * batch. It is aimed at an untouched page, since it would put a present one into another batch.
 */
static int recycle_user_pages(const struct workload_tracer *tracer)
{
	size_t size = getpagesize();
	char *page = map_anonymous(2 * size, PROT_READ | PROT_WRITE);

	if (page == MAP_FAILED)
		return -errno;
	*(volatile char *)page = 1;
	for (int trial = 0; trial < PAGE_TRIALS; trial++) {
		madvise(page + size, size, MADV_COLD);
		*tracer->phase = HEAP_PHASE_USER_PAGES;
		madvise(page, size, MADV_DONTNEED);
		*(volatile char *)page = 1;
		*tracer->phase = HEAP_PHASE_IDLE;
	}
	return 0;
}

/* Not MemFree, since on a server the page cache has taken nearly all of that. */
static uint64_t available_kib(void)
{
	static const char label[] = "MemAvailable:";
	auto_close int file = open("/proc/meminfo", O_RDONLY | O_CLOEXEC);
	char text[256] = "";
	const char *line = read(file, text, sizeof(text) - 1) > 0 ? strstr(text, label) : NULL;

	return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

/* Root may open files past fs.file-max, which would deny them to everybody else. */
static uint64_t max_rounds(void)
{
	uint64_t affordable = available_kib() / AVAILABLE_KIB_PER_ROUND;
	uint64_t most = affordable < MAX_ROUNDS ? affordable : MAX_ROUNDS;
	char line[128];

	if (text_read_line("/proc/sys/fs/file-nr", line, sizeof(line))) {
		char *rest;
		uint64_t used = strtoull(line, &rest, 10);

		used -= strtoull(rest, &rest, 10);

		uint64_t limit = strtoull(rest, NULL, 10);
		uint64_t share = limit > used ? (limit - used) / 4 : 0;

		most = share < most ? share : most;
	}
	return most;
}

static void allow_descriptors(void)
{
	struct rlimit limit = { MAX_ROUNDS, MAX_ROUNDS };

	if (!setrlimit(RLIMIT_NOFILE, &limit) || getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static bool has_seen_enough(const volatile struct heap_observations *seen)
{
	int caches = 0;

	for (int i = 0; i < HEAP_OBSERVED_CACHES; i++)
		caches += seen->caches[i].slabs >= ENOUGH_SLABS &&
			  order_classify(seen->caches[i].objects, 0) != ORDER_TOO_SMALL;
	return caches >= ENOUGH_CACHES;
}

/*
 * Each round keeps a vma, a file, a dentry and a kmalloc object. Fresh slabs come only
 * once the free objects of the old ones are used up.
 */
static int hold_objects(const struct workload_tracer *tracer)
{
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + MAX_SECONDS * NS_PER_SECOND;
	uint64_t rounds = max_rounds();
	size_t size = getpagesize();

	allow_descriptors();
	*tracer->phase = HEAP_PHASE_OBJECTS;

	char *vmas = map_anonymous((rounds + 1) * size, PROT_NONE);

	if (vmas == MAP_FAILED)
		return -errno;
	for (uint64_t round = 0; round < rounds; round++) {
		/* Alternating protections keep the vmas from merging. */
		bool has_vma = !mprotect(vmas + round * size, size,
					 round % 2 ? PROT_READ : PROT_READ | PROT_WRITE);
		bool has_file = eventfd(0, 0) >= 0;

		if (!has_vma && !has_file)
			break;
		tracer->observations->rounds++;
		if (round % ROUNDS_PER_CHECK == 0 &&
		    (has_seen_enough(tracer->observations) || clock_ns(CLOCK_MONOTONIC) > deadline))
			break;
	}
	return 0;
}

/* Slabs and free pages are kept per CPU. */
static int stay_on_this_cpu(void)
{
	int cpu = sched_getcpu();
	cpu_set_t *set = cpu < 0 ? NULL : CPU_ALLOC(cpu + 1);

	if (!set)
		return -errno;

	size_t size = CPU_ALLOC_SIZE(cpu + 1);

	CPU_ZERO_S(size, set);
	CPU_SET_S(cpu, size, set);

	int err = sched_setaffinity(0, size, set) ? -errno : 0;

	CPU_FREE(set);
	return err;
}

static int run_traced(const struct workload_tracer *tracer)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);
	int err = stay_on_this_cpu();

	err = err ?: bpf_prog_test_run_opts(tracer->enrol, &run);
	err = err ?: recycle_kernel_pages(tracer);
	err = err ?: recycle_user_pages(tracer);
	err = err ?: hold_objects(tracer);
	*tracer->phase = HEAP_PHASE_IDLE;
	return err;
}

int heap_run_workload(const struct workload_tracer *tracer)
{
	/* If SIGCHLD was inherited as ignored, waitpid() would get no status. */
	sighandler_t handler = signal(SIGCHLD, SIG_DFL);
	pid_t child = fork();
	int status = 0;

	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		_exit(-run_traced(tracer));
	}

	int err = child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 ? -errno : 0;

	signal(SIGCHLD, handler);
	return err ?: WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}
