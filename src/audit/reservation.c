// SPDX-License-Identifier: GPL-2.0
#include "audit/reservation.h"

#include <fcntl.h>

#include "base/util.h"

#define RESERVATION_BYTES (16 << 20)

void reservation_take(struct reservation *reservation)
{
	static char zeros[1 << 16];
	int size = RESERVATION_BYTES;

	*reservation = (struct reservation){ .pipe = { -1, -1 } };
	/* Each CPU has free lists of its own. */
	if (!cpus_get_affinity(&reservation->allowed))
		cpus_move_to(sched_getcpu());
	if (pipe2(reservation->pipe, O_CLOEXEC | O_NONBLOCK))
		return;
	while (size && fcntl(reservation->pipe[1], F_SETPIPE_SZ, size) < 0)
		size /= 2;
	while (write(reservation->pipe[1], zeros, sizeof(zeros)) > 0)
		continue;
}

void reservation_drop(struct reservation *reservation)
{
	close_descriptor(&reservation->pipe[0]);
	close_descriptor(&reservation->pipe[1]);
	cpus_set_affinity(&reservation->allowed);
}
