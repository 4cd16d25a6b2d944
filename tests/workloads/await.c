// SPDX-License-Identifier: GPL-2.0
/*
 * await PATH...: return when one of them is a file with content, or a socket that somebody listens
 * on. A shell's loop would start programs all the while, which keeps an emulated CPU busy.
 */
#include <stdbool.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define PAUSE_US 20000

static bool is_listening(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int client = socket(AF_UNIX, SOCK_STREAM, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);

	bool connected =
		client >= 0 && !connect(client, (struct sockaddr *)&address, sizeof(address));

	close(client);
	return connected;
}

static bool is_ready(const char *path)
{
	struct stat status;

	if (stat(path, &status))
		return false;
	return S_ISSOCK(status.st_mode) ? is_listening(path) : status.st_size > 0;
}

int main(int argc, char **argv)
{
	for (;; usleep(PAUSE_US))
		for (int i = 1; i < argc; i++)
			if (is_ready(argv[i]))
				return 0;
}
