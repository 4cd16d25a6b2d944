// SPDX-License-Identifier: GPL-2.0
/* on_terminal COMMAND...: run it on a new terminal, and print what it shows there. Needs devpts. */
#include "must.h"

#include <pty.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	char shown[4096];
	int screen, status;

	if (argc < 2)
		errx(2, "usage: on_terminal COMMAND...");
	if (!must(forkpty(&screen, NULL, NULL, NULL), "forkpty")) {
		execvp(argv[1], argv + 1);
		err(127, "%s", argv[1]);
	}
	/* A terminal whose other end has closed gives EIO. */
	for (ssize_t length; (length = read(screen, shown, sizeof(shown))) > 0;)
		must(write(STDOUT_FILENO, shown, length), "write");
	must(wait(&status), "wait");
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
