// SPDX-License-Identifier: GPL-2.0
#include "daemon/daemon_memory.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/control_socket.h"
#include "base/util.h"

#define PATH   RUN_DIRECTORY "/memory"
#define FORMAT ((uint64_t)DAEMON_MEMORY_VERSION << 32 | sizeof(struct daemon_memory))

/* Allocates the blocks now: on a full file system, a write through mmap would raise SIGBUS. */
static int open_file(void)
{
	int file = open(PATH, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	uint64_t format = 0;
	bool is_known = read(file, &format, sizeof(format)) == sizeof(format) && format == FORMAT;

	if ((is_known || !ftruncate(file, 0)) &&
	    !fallocate(file, 0, 0, sizeof(struct daemon_memory)))
		return file;
	close_descriptor(&file);
	return -1;
}

struct daemon_memory *daemon_memory_open(bool in_file)
{
	auto_close int file = in_file ? open_file() : -1;
	struct daemon_memory *memory =
		mmap(NULL, sizeof(*memory), PROT_READ | PROT_WRITE,
		     file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);

	if (memory == MAP_FAILED)
		return NULL;
	memory->format = FORMAT;
	return memory;
}

void daemon_memory_close(struct daemon_memory *memory)
{
	if (memory)
		munmap(memory, sizeof(*memory));
}

void daemon_memory_switch_to(struct daemon_memory *memory, uint64_t event_prefix, bool keep_alerts)
{
	if (memory->event_prefix == event_prefix)
		return;
	memory->coverage = (struct coverage_memory){};
	memory->enforcer = (struct enforcer_memory){};
	if (!keep_alerts)
		memory->alerts.added = 0;
	memory->delivery.alerts = 0;
	memory->event_prefix = event_prefix;
}
