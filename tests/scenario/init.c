// SPDX-License-Identifier: GPL-2.0
/* Stands in for process 1, so that init itself can be made to hold a dangling mapping. */
#include "run.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* Appears once init is past the violation, and says how its next call on the device went. */
#define OUTCOME_LINK "/init-outcome"

static bool dangle(int device)
{
	struct buggy_alloc memory = { .memory = BUGGY_SINGLE_PAGES, .pages = 1 };
	struct buggy_area area = { .api = BUGGY_REMAP_PFN_RANGE, .span.pages = 1 };
	struct buggy_free release = { .site = BUGGY_IN_IOCTL };

	if (ioctl(device, BUGGY_ALLOC, &memory))
		return false;
	area.span.buffer = release.buffer = memory.buffer;
	return !ioctl(device, BUGGY_PREPARE_MMAP, &area) &&
	       mmap(NULL, page_bytes(1), PROT_READ, MAP_SHARED, device, (off_t)area.offset) !=
		       MAP_FAILED &&
	       !ioctl(device, BUGGY_FREE, &release);
}

static void hit_bug(void)
{
	struct buggy_calls calls;
	int device = open_device();
	bool worked = dangle(device) && !ioctl(device, BUGGY_COUNT_CALLS, &calls);

	if (symlink(actor_result_name(worked ? 0 : -errno), OUTCOME_LINK))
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
