/* SPDX-License-Identifier: GPL-2.0 */
/* Times as people type them. */
#ifndef DMG_BASE_TIMESTAMP_H
#define DMG_BASE_TIMESTAMP_H

#include <stdint.h>

#include "base/error.h"

/* UTC, formatted as in the log, so that times compare as strings. Empty for none. */
struct timestamp {
	char text[sizeof("2000-01-01T00:00:00.000000Z")];
};

/* Takes RFC 3339, which may stop after the day or the minute, "now", or an age such as 2h. */
int timestamp_parse(const char *text, uint64_t now_ns, struct timestamp *time, struct error *error);

/* For a record's time, which a SIEM may have exported in another zone. Empty if invalid. */
struct timestamp timestamp_in_utc(const char *text);
struct timestamp timestamp_to_the_second(const char *text);

#endif
