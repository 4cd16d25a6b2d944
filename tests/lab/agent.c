// SPDX-License-Identifier: GPL-2.0
/*
 * The guest's end of the lab's channel: runs shell commands, one at a time.
 * channel.py is the other end. Both ends are little-endian.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define STATUS_TIMED_OUT (-1)

/* Followed by the command, then its standard input. */
struct request {
	uint32_t timeout_ms;
	uint32_t command_size;
	uint32_t input_size;
};

/* Followed by the standard output, then the standard error. */
struct reply {
	int32_t status;
	uint32_t output_size;
	uint32_t error_size;
};

static char chunk[32768];

static void read_all(int fd, void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = read(fd, (char *)data + done, size - done);

		if (count <= 0)
			err(1, "read");
		done += count;
	}
}

static void write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = write(fd, (const char *)data + done, size - done);

		if (count <= 0)
			err(1, "write");
		done += count;
	}
}

/* Files and not pipes, so that a background process can keep them open. */
static int new_stream(void)
{
	int fd = memfd_create("stream", MFD_CLOEXEC);

	if (fd < 0 || fcntl(fd, F_SETFL, O_APPEND))
		err(1, "memfd_create");
	return fd;
}

static uint32_t stream_size(int stream)
{
	struct stat status;

	if (fstat(stream, &status))
		err(1, "fstat");
	return status.st_size;
}

static void receive_stream(int port, int stream, size_t size)
{
	while (size) {
		size_t count = size < sizeof(chunk) ? size : sizeof(chunk);

		read_all(port, chunk, count);
		write_all(stream, chunk, count);
		size -= count;
	}
	lseek(stream, 0, SEEK_SET);
}

/* pread(), because a background writer shares the stream's offset. */
static void send_stream(int port, int stream, size_t size)
{
	for (size_t done = 0; done < size;) {
		size_t left = size - done;
		ssize_t count =
			pread(stream, chunk, left < sizeof(chunk) ? left : sizeof(chunk), done);

		if (count <= 0)
			err(1, "pread");
		write_all(port, chunk, count);
		done += count;
	}
}

static void exempt_from_oom_killer(bool exempt)
{
	int fd = open("/proc/self/oom_score_adj", O_WRONLY);

	write_all(fd, exempt ? "-1000" : "00000", 5);
	close(fd);
}

static pid_t start(const char *command, const int streams[3])
{
	pid_t child = fork();

	if (child < 0)
		err(1, "fork");
	if (child)
		return child;

	setsid();
	exempt_from_oom_killer(false);
	for (int fd = 0; fd < 3; fd++)
		dup2(streams[fd], fd);
	execl("/bin/sh", "sh", "-c", command, NULL);
	err(127, "/bin/sh");
}

static int finish(pid_t child, int timeout_ms)
{
	struct pollfd end = { .fd = syscall(SYS_pidfd_open, child, 0), .events = POLLIN };
	int status, ended;

	if (end.fd < 0)
		err(1, "pidfd_open");
	ended = poll(&end, 1, timeout_ms);
	close(end.fd);
	if (ended <= 0)
		kill(-child, SIGKILL);
	if (waitpid(child, &status, 0) < 0)
		err(1, "waitpid");
	if (ended <= 0)
		return STATUS_TIMED_OUT;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void serve_request(int port)
{
	int streams[3] = { new_stream(), new_stream(), new_stream() };
	struct request request;
	struct reply reply;
	char *command;

	read_all(port, &request, sizeof(request));
	command = calloc(1, request.command_size + 1);
	if (!command)
		err(1, "calloc");
	read_all(port, command, request.command_size);
	receive_stream(port, streams[STDIN_FILENO], request.input_size);

	reply.status = finish(start(command, streams), request.timeout_ms);
	reply.output_size = stream_size(streams[STDOUT_FILENO]);
	reply.error_size = stream_size(streams[STDERR_FILENO]);
	write_all(port, &reply, sizeof(reply));
	send_stream(port, streams[STDOUT_FILENO], reply.output_size);
	send_stream(port, streams[STDERR_FILENO], reply.error_size);

	free(command);
	for (int fd = 0; fd < 3; fd++)
		close(streams[fd]);
}

int main(int argc, char **argv)
{
	const struct reply greeting = { 0 };
	int port;

	if (argc != 2)
		errx(2, "usage: agent PORT");
	port = open(argv[1], O_RDWR | O_CLOEXEC);
	if (port < 0)
		err(1, "%s", argv[1]);
	exempt_from_oom_killer(true);
	write_all(port, &greeting, sizeof(greeting));
	for (;;)
		serve_request(port);
}
