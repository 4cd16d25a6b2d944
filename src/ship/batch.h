/* SPDX-License-Identifier: GPL-2.0 */
/* Delivers a run of records, and deals with those that a sink will not take. */
#ifndef DMG_SHIP_BATCH_H
#define DMG_SHIP_BATCH_H

#include "ship/notice.h"
#include "ship/protocol.h"

struct batch {
	struct link *link;
	struct noticer *noticer;
	const char *state_folder;

	struct parcel *parcels;
	size_t count;
	size_t bytes;

	unsigned int doubted_attempts;
	unsigned int rejected_in_a_row;
	/* Set aside, and not yet told to the sink. */
	uint64_t unreported;
	char first_unreported[TOKEN_MAX_BYTES + 1];
};

/* The link, the noticer and the folder are set before. */
int batch_init(struct batch *batch, struct error *error);
void batch_free(struct batch *batch);

bool batch_is_full(const struct batch *batch);

/* Each needs a batch that is not full. The second takes over the record. */
int batch_add(struct batch *batch, const struct log_entry *entry, struct error *error);
int batch_add_own(struct batch *batch, json_object *record, struct error *error);

/* Empties the batch, or fails with what is left to try again. */
int batch_deliver(struct batch *batch, struct error *error);
void batch_clear(struct batch *batch);

#endif
