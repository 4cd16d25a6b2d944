/* SPDX-License-Identifier: GPL-2.0 */
/* Delivers a batch of records, and moves those that the sink rejects to the dead-letter file. */
#ifndef DMG_SHIP_BATCH_H
#define DMG_SHIP_BATCH_H

#include "ship/notice.h"
#include "ship/protocol.h"

struct batch {
	struct connection *conn;
	struct notice_state *notices;
	const char *state_folder;

	struct message *messages;
	size_t count;
	size_t bytes;

	unsigned int ambiguous_attempts;
	unsigned int rejected_in_a_row;
	/* Dead letters that the sink has not been told about yet. */
	uint64_t unreported;
	char first_unreported[TOKEN_MAX_BYTES + 1];
};

/* Set the first three members before calling this. */
int batch_init(struct batch *batch, struct error *error);
void batch_free(struct batch *batch);

bool batch_is_full(const struct batch *batch);

/* The batch must not be full. batch_add_own() takes ownership of the record. */
int batch_add(struct batch *batch, const struct log_entry *entry, struct error *error);
int batch_add_own(struct batch *batch, json_object *record, struct error *error);

/* Empties the batch. After a failure it holds the messages to retry. */
int batch_deliver(struct batch *batch, struct error *error);
void batch_clear(struct batch *batch);

#endif
