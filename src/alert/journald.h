/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Sends records to journald. It speaks the native protocol itself, because libsystemd cannot be
 * linked statically.
 */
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
 * `line` is the record as text. sendmmsg() sets receipt->msg_len before it returns to user space.
 * So if the receipt is in memory that outlives the daemon, it shows whether the record was sent
 * even when the daemon is killed during this call.
 */
bool journald_send(struct journald *journald, json_object *record, const char *line,
		   struct mmsghdr *receipt);

#endif
