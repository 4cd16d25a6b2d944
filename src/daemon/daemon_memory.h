/* SPDX-License-Identifier: GPL-2.0 */
/* What a daemon has reported, kept in a file under /run so that the next does not say it again. */
#ifndef DMG_DAEMON_DAEMON_MEMORY_H
#define DMG_DAEMON_DAEMON_MEMORY_H

#include "daemon/coverage.h"
#include "daemon/enforcer.h"

/* Raise it with any change to the structure. One of another version is forgotten. */
#define DAEMON_MEMORY_VERSION 1

struct daemon_memory {
	uint64_t format;
	struct delivery delivery;
	uint64_t event_prefix; /* of the tables that the rest is about */
	struct coverage_memory coverage;
	struct enforcer_memory enforcer;
	struct alert_memory alerts;
};

/* Without the file it lasts as long as the process. Returns NULL without memory. */
struct daemon_memory *daemon_memory_open(bool in_file);
void daemon_memory_close(struct daemon_memory *memory);

/* Forgets what is about other tables. */
void daemon_memory_switch_to(struct daemon_memory *memory, uint64_t event_prefix, bool keep_alerts);

#endif
