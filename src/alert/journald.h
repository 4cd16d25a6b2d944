/* SPDX-License-Identifier: GPL-2.0 */
/* Sends records to systemd's journal, in its native protocol. libsystemd cannot be linked
 * statically. */
#ifndef DMG_ALERT_JOURNALD_H
#define DMG_ALERT_JOURNALD_H

#include <sys/socket.h>

#include "base/json.h"

struct journald {
	int socket;
	bool is_stuck;
	bool has_standard_error;
	uint64_t unsent;
};

void journald_open(struct journald *journald);
void journald_close(struct journald *journald);

/*
 * The line is the record as text. The kernel sets the receipt's length within the call that sends,
 * so in memory that outlives the caller it tells whether the record went.
 */
bool journald_send(struct journald *journald, json_object *record, const char *line,
		   struct mmsghdr *receipt);

#endif
