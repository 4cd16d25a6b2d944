// SPDX-License-Identifier: GPL-2.0
#include "inspect/tool.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/text.h"
#include "base/util.h"

int file_of_bytes(const void *bytes, size_t size)
{
	auto_close int file = memfd_create("dmguard", MFD_CLOEXEC);

	if (file < 0 || (size && pwrite(file, bytes, size, 0) != (ssize_t)size))
		return -ENOMEM;
	return fcntl(file, F_DUPFD_CLOEXEC, 0);
}

struct file_path path_of_file(int file)
{
	struct file_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", file);
	return path;
}

int tool_spawn(const char *program, const char *const *command, int input, int output,
	       int complaints)
{
	posix_spawn_file_actions_t actions;
	pid_t child;
	int status = 0;

	posix_spawn_file_actions_init(&actions);
	if (input >= 0)
		posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);

	int err = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO)		?:
			  posix_spawn_file_actions_adddup2(&actions, complaints, STDERR_FILENO) ?:
			  posix_spawnp(&child, program, &actions, NULL, (char *const *)command,
				       environ);

	posix_spawn_file_actions_destroy(&actions);
	if (err)
		return -err;
	return waitpid(child, &status, 0) < 0 || status;
}

int tool_run(const char *const *command, int input, struct error *error)
{
	auto_close int output = file_of_bytes(NULL, 0);
	auto_close int complaints = file_of_bytes(NULL, 0);
	int result = tool_spawn(command[0], command, input, output, complaints);
	char complaint[200];

	if (result < 0)
		return error_set(error, "cannot run %s (%s): install it", command[0],
				 strerror(-result));
	if (result) {
		text_read_line(path_of_file(complaints).text, complaint, sizeof(complaint));
		return error_set(error, "%s failed: %s", command[0], complaint);
	}
	return open(path_of_file(output).text, O_RDONLY | O_CLOEXEC);
}
