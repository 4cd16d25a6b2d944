/* SPDX-License-Identifier: GPL-2.0 */
/* A record in the form in which one sink is sent it. */
#ifndef DMG_SHIP_MESSAGE_H
#define DMG_SHIP_MESSAGE_H

#include "ship/fields.h"

enum fate {
	FATE_PENDING,
	FATE_DELIVERED,
	FATE_REJECTED,
	FATE_DOUBTED, /* rejected, with an error that a fault of the sink's also gives */
};

struct parcel {
	char id[TOKEN_MAX_BYTES + 1];
	char *line; /* as in the log */
	char *wire;
	size_t length; /* of the wire */
	bool is_own;   /* made by the shipper */
	enum fate fate;
	unsigned int doubts; /* failures in a row while the sink took other records */
	char *reason;
};

void parcel_reject(struct parcel *parcel, enum fate fate, const char *reason);
void parcel_free(struct parcel *parcel);

/* Their wires in one new buffer, or NULL. */
char *parcels_join(const struct parcel *parcels, size_t count, size_t *length);

#endif
