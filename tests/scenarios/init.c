// SPDX-License-Identifier: GPL-2.0
/* Stands in for process 1, so that init itself can be made to hold a dangling mapping. */
#include "run.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* Appears once init is past the violation, and says how its next call on the device went. */
#define OUTCOME_LINK "/init-outcome"

static void *map_then_free(int device)
{
	struct buggy_alloc memory = { .memory = BUGGY_SINGLE_PAGES, .pages = 1 };
	struct buggy_area area = { .api = BUGGY_REMAP_PFN_RANGE, .span.pages = 1 };
	struct buggy_free release = { .site = BUGGY_IN_IOCTL };
	void *mapping;

	if (ioctl(device, BUGGY_ALLOC, &memory))
		return MAP_FAILED;
	area.span.buffer = release.buffer = memory.buffer;
	if (ioctl(device, BUGGY_PREPARE_MMAP, &area))
		return MAP_FAILED;
	mapping = mmap(NULL, page_bytes(1), PROT_READ, MAP_SHARED, device, (off_t)area.offset);
	return mapping == MAP_FAILED || ioctl(device, BUGGY_FREE, &release) ? MAP_FAILED : mapping;
}

static void hit_bug(void)
{
	struct buggy_calls calls;
	int device = open_device();
	void *mapping = map_then_free(device);
	int error = mapping == MAP_FAILED || ioctl(device, BUGGY_COUNT_CALLS, &calls) ? errno : 0;

	if (mapping != MAP_FAILED)
		munmap(mapping, page_bytes(1));
	close(device);
	if (symlink(actor_result_name(-error), OUTCOME_LINK))
		warn("cannot make " OUTCOME_LINK);
}

int act_as_init(char *const real_init[])
{
	sigset_t awaited;
	pid_t child = fork();

	if (child < 0)
		err(EXIT_BROKEN, "cannot fork");
	if (!child) {
		execv(real_init[0], real_init);
		err(EXIT_BROKEN, "cannot run %s", real_init[0]);
	}
	sigemptyset(&awaited);
	sigaddset(&awaited, SIGCHLD);
	sigaddset(&awaited, SIGUSR1);
	sigprocmask(SIG_BLOCK, &awaited, NULL);
	for (;;) {
		if (sigwaitinfo(&awaited, NULL) == SIGUSR1)
			hit_bug();
		while (waitpid(-1, NULL, WNOHANG) > 0)
			;
	}
}
