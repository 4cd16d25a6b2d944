/* SPDX-License-Identifier: GPL-2.0 */
/* A record, encoded for one sink. */
#ifndef DMG_SHIP_MESSAGE_H
#define DMG_SHIP_MESSAGE_H

#include "ship/fields.h"

enum message_state {
	MESSAGE_PENDING,
	MESSAGE_DELIVERED,
	MESSAGE_REJECTED,
	MESSAGE_AMBIGUOUS, /* rejected, but a broken sink would give the same error */
	MESSAGE_DIVERTED,  /* stored where no rule looks, and would be again with each retry */
};

struct message {
	char id[TOKEN_MAX_BYTES + 1];
	char *line; /* as in the log */
	char *wire;
	size_t length;	    /* of wire */
	size_t ingested_at; /* where the time of event.ingested is in wire, or 0 */
	bool is_own;	    /* made by the shipper */
	enum message_state state;
	unsigned int failures; /* in a row, while the sink accepted other records */
	char *reason;
};

void message_reject(struct message *message, enum message_state state, const char *reason);
void message_free(struct message *message);

/* Concatenates their wire bytes in a new buffer. Returns NULL without memory. */
char *messages_join(const struct message *messages, size_t count, size_t *length);

#endif
