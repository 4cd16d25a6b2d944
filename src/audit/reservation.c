// SPDX-License-Identifier: GPL-2.0
#include "audit/reservation.h"

#include <fcntl.h>

#include "base/util.h"

#define BALLAST_BYTES (16 << 20)

void ballast_take(struct ballast *ballast)
{
	static char zeros[1 << 16];
	int size = BALLAST_BYTES;

	*ballast = (struct ballast){ .pipe = { -1, -1 } };
	/* Each CPU has free lists of its own. */
	if (cpus_allowed(&ballast->allowed))
		cpus_move_to(sched_getcpu());
	if (pipe2(ballast->pipe, O_CLOEXEC | O_NONBLOCK))
		return;
	while (size && fcntl(ballast->pipe[1], F_SETPIPE_SZ, size) < 0)
		size /= 2;
	while (write(ballast->pipe[1], zeros, sizeof(zeros)) > 0)
		continue;
}

void ballast_drop(struct ballast *ballast)
{
	close_descriptor(&ballast->pipe[0]);
	close_descriptor(&ballast->pipe[1]);
	cpus_allow(&ballast->allowed);
}
