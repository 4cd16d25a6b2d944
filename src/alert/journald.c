// SPDX-License-Identifier: GPL-2.0
#include "alert/journald.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <syslog.h>

#include "base/names.h"
#include "base/text.h"
#include "base/util.h"

#define SEND_TIMEOUT_SECONDS 2

static const char *const fields[][2] = {
	{ "DMGUARD_ID", "event.id" },
	{ "DMGUARD_KIND", "dmguard.kind" },
	{ "DMGUARD_SEVERITY", "dmguard.severity" },
	{ "DMGUARD_FINGERPRINT", "dmguard.fingerprint" },
	{ "DMGUARD_DOMAIN", "dmguard.domain" },
	{ "DMGUARD_RESPONSE", "dmguard.response" },
	{ "DMGUARD_MODULE", "dmguard.guilty.module" },
	{ "DMGUARD_FUNCTION", "dmguard.guilty.function" },
	{ "DMGUARD_CAUSE", "dmguard.cause" },
	{ "DMGUARD_PID", "process.pid" },
};

static bool standard_error_is_journal(void)
{
	struct stat status;
	char identity[48];

	if (fstat(STDERR_FILENO, &status))
		return false;
	snprintf(identity, sizeof(identity), "%ju:%ju", (uintmax_t)status.st_dev,
		 (uintmax_t)status.st_ino);
	return !strcmp(getenv("JOURNAL_STREAM") ?: "", identity);
}

void journald_open(struct journald *journald)
{
	const struct timeval timeout = { .tv_sec = SEND_TIMEOUT_SECONDS };

	*journald = (struct journald){ .socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0),
				       .has_standard_error = standard_error_is_journal() };
	setsockopt(journald->socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
}

void journald_close(struct journald *journald)
{
	close_descriptor(&journald->socket);
	journald->socket = -1;
}

/* Uses the length-prefixed form, so that a newline in the value cannot start another field. */
static void put_field(FILE *out, const char *name, const char *value)
{
	uint64_t length = htole64(strlen(value));

	fprintf(out, "%s\n", name);
	fwrite(&length, sizeof(length), 1, out);
	fprintf(out, "%s\n", value);
}

static int priority_of(json_object *record)
{
	int64_t severity = json_number_at(record, "event.severity");

	if (severity >= SEVERITY_HIGH)
		return LOG_ERR;
	return severity >= SEVERITY_MEDIUM ? LOG_WARNING : LOG_INFO;
}

static void put_entry(FILE *out, json_object *record, const char *line)
{
	auto_free char *message = text_for_terminal(json_text_at(record, "message"));

	fprintf(out, "SYSLOG_IDENTIFIER=dmguardd\nPRIORITY=%d\n", priority_of(record));
	put_field(out, "MESSAGE", message ?: "out of memory");
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (json_at(record, fields[i][1]))
			put_field(out, fields[i][0], json_text_at(record, fields[i][1]));
	put_field(out, "DMGUARD_JSON", line);
}

bool journald_send(struct journald *journald, json_object *record, const char *line,
		   struct mmsghdr *receipt)
{
	struct sockaddr_un address = { AF_UNIX, "/run/systemd/journal/socket" };
	auto_free char *entry = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&entry, &size);

	if (out)
		put_entry(out, record, line);
	if (!out || fclose(out)) {
		journald->unsent++;
		return false;
	}

	struct iovec bytes = { entry, size };

	receipt->msg_hdr = (struct msghdr){ .msg_name = &address,
					    .msg_namelen = sizeof(address),
					    .msg_iov = &bytes,
					    .msg_iovlen = 1 };

	/* After one timeout, do not wait again for a hung journald. */
	bool sent = sendmmsg(journald->socket, receipt, 1,
			     MSG_NOSIGNAL | (journald->is_stuck ? MSG_DONTWAIT : 0)) == 1;

	receipt->msg_hdr = (struct msghdr){};
	journald->is_stuck = !sent && errno == EAGAIN;
	journald->unsent += !sent && errno != ENOENT;
	return sent;
}
