/* SPDX-License-Identifier: GPL-2.0 */
/* Makes a message of a record: in the sink's format, framed, and within its size limit. */
#ifndef DMG_SHIP_ENCODE_H
#define DMG_SHIP_ENCODE_H

#include "ship/config.h"
#include "ship/message.h"

/* The line is NULL for the shipper's own records. A record without an id is given one. */
int message_encode(struct message *message, const struct sink_config *sink, json_object *record,
		   const char *line, size_t length);

/* Shortens the message to half its size. Returns false if it cannot get smaller. */
bool message_halve(struct message *message, const struct sink_config *sink);

/* Call it before each attempt, for a protocol that sets event.ingested. */
void messages_set_ingested(struct message *messages, size_t count);

#endif
