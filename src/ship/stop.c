// SPDX-License-Identifier: GPL-2.0
#include "ship/stop.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/util.h"

static int descriptor = -1;
static atomic_bool requested;

static void request(int number __maybe_unused)
{
	int saved_errno = errno;

	requested = true;
	eventfd_write(descriptor, 1);
	errno = saved_errno;
}

int stop_on_signals(void)
{
	const struct sigaction once = { .sa_handler = request,
					.sa_flags = SA_RESETHAND | SA_RESTART };

	descriptor = eventfd(0, EFD_CLOEXEC);
	/* SIGUSR2 is the stop signal of the container image, which the daemon shares. */
	if (descriptor < 0 || sigaction(SIGTERM, &once, NULL) || sigaction(SIGINT, &once, NULL) ||
	    sigaction(SIGUSR2, &once, NULL))
		return -errno;
	return 0;
}

bool stop_is_requested(void)
{
	return requested;
}

int stop_descriptor(void)
{
	return descriptor;
}

bool stop_or_sleep(int milliseconds)
{
	poll(&(struct pollfd){ descriptor, POLLIN, 0 }, 1, milliseconds);
	return requested;
}

int64_t monotonic_ms(void)
{
	return (int64_t)(clock_ns(CLOCK_MONOTONIC) / 1000000);
}
