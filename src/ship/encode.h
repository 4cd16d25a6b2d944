/* SPDX-License-Identifier: GPL-2.0 */
/* Makes a message of a record: in the sink's format, framed, and within its size limit. */
#ifndef DMG_SHIP_ENCODE_H
#define DMG_SHIP_ENCODE_H

#include "ship/config.h"
#include "ship/message.h"

/* The line may be NULL for a record of the shipper's own. A record without an id is given one. */
int parcel_pack(struct parcel *parcel, const struct sink_config *sink, json_object *record,
		const char *line, size_t length);

/* Returns false if it is as small as it gets. */
bool parcel_halve(struct parcel *parcel, const struct sink_config *sink);

#endif
