// SPDX-License-Identifier: GPL-2.0
#include "kernel/iterate.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/stat.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/util.h"

#define INIT_PID_NS_INODE 0xEFFFFFFCU

#define STALL_MILLISECONDS 2000

/* CPU time tells a long walk from a stalled one, since sleeping on a lock uses none. */
static bool child_makes_progress(pid_t child, int from_child)
{
	struct pollfd source = { .fd = from_child, .events = POLLIN };
	uint64_t cpu_time = 0;
	clockid_t clock;

	while (!poll(&source, 1, STALL_MILLISECONDS)) {
		uint64_t before = cpu_time;

		if (clock_getcpuclockid(child, &clock))
			return false;
		cpu_time = clock_ns(clock);
		if (cpu_time == before)
			return false;
	}
	return true;
}

static int copy_to_end(int reader, FILE *stream, pid_t writer)
{
	for (;;) {
		char buffer[4096];

		if (writer && !child_makes_progress(writer, reader))
			return -ETIMEDOUT;

		ssize_t got = read(reader, buffer, sizeof(buffer));

		/* The kernel returns EAGAIN after a million objects that gave no output. */
		if (got < 0 && (errno == EAGAIN || errno == EINTR))
			continue;
		if (got <= 0)
			return got ? -errno : 0;
		if (fwrite(buffer, got, 1, stream) != 1 || fflush(stream))
			return -ENOMEM;
	}
}

static int copy_through_child(int reader, FILE *stream)
{
	int ends[2];
	int status = 0;

	if (pipe2(ends, O_CLOEXEC))
		return -errno;

	auto_close int from_child = ends[0];
	pid_t child = fork();

	if (!child) {
		FILE *to_parent = fdopen(ends[1], "w");

		prctl(PR_SET_PDEATHSIG, SIGKILL);
		_exit(!to_parent || copy_to_end(reader, to_parent, 0));
	}
	close(ends[1]);
	if (child < 0)
		return -EAGAIN;

	int err = copy_to_end(from_child, stream, child);

	if (err)
		kill(child, SIGKILL);
	waitpid(child, &status, 0);
	return err ?: status ? -EIO : 0;
}

int iterate(int link, bool may_stall, void **output, size_t *size)
{
	auto_close int reader = bpf_iter_create(link);
	char *collected = NULL;
	size_t length = 0;

	if (reader < 0)
		return reader;

	FILE *stream = open_memstream(&collected, &length);

	if (!stream)
		return -ENOMEM;

	int err = may_stall ? copy_through_child(reader, stream) : copy_to_end(reader, stream, 0);

	fclose(stream);
	if (!output) {
		free(collected);
		return err;
	}
	*output = collected;
	*size = length;
	return err;
}

bool sees_all_processes(void)
{
	struct stat status;

	return stat("/proc/self/ns/pid", &status) || status.st_ino == INIT_PID_NS_INODE;
}
