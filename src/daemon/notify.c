// SPDX-License-Identifier: GPL-2.0
#include "daemon/notify.h"

#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/util.h"

#define PINGS_PER_WATCHDOG_PERIOD 4

static struct {
	struct sockaddr_un address;
	socklen_t address_bytes;
	uint64_t interval_ns;
	uint64_t due;
} manager;

void notify_open(void)
{
	const char *name = getenv("NOTIFY_SOCKET") ?: "";
	size_t length = strlen(name);

	if ((*name != '/' && *name != '@') || length >= sizeof(manager.address.sun_path))
		return;
	manager.address.sun_family = AF_UNIX;
	memcpy(manager.address.sun_path, name, length);
	if (*name == '@')
		manager.address.sun_path[0] = '\0';
	manager.address_bytes = offsetof(struct sockaddr_un, sun_path) + length;
	manager.interval_ns = strtoull(getenv("WATCHDOG_USEC") ?: "", NULL, 10) * 1000 /
			      PINGS_PER_WATCHDOG_PERIOD;
}

void notify(const char *format, ...)
{
	char text[1024];
	va_list arguments;

	if (!manager.address_bytes)
		return;

	auto_close int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (sender >= 0)
		sendto(sender, text, strlen(text), MSG_NOSIGNAL, &manager.address,
		       manager.address_bytes);
}

uint64_t notify_alive(void)
{
	if (!manager.interval_ns)
		return 0;

	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	if (now >= manager.due) {
		notify("WATCHDOG=1");
		manager.due = now + manager.interval_ns;
	}
	return manager.due;
}
