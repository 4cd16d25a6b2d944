/* SPDX-License-Identifier: GPL-2.0 */
/* Keeps what a daemon has reported in a file under /run, so that the next does not repeat it. */
#ifndef DMG_DAEMON_DAEMON_MEMORY_H
#define DMG_DAEMON_DAEMON_MEMORY_H

#include "daemon/coverage.h"
#include "daemon/enforcer.h"

/* Raise it with any change to the struct. A file of another version is discarded. */
#define DAEMON_MEMORY_VERSION 1

struct daemon_memory {
	uint64_t format;
	struct delivery delivery;
	uint64_t event_prefix; /* identifies the maps that the members below describe */
	struct coverage_memory coverage;
	struct enforcer_memory enforcer;
	struct alert_memory alerts;
};

/* Unless it is in the file, it lasts only as long as the process. Returns NULL if out of memory. */
struct daemon_memory *daemon_memory_open(bool in_file);
void daemon_memory_close(struct daemon_memory *memory);

/* If the event prefix has changed, the maps are new: drops what described the old ones. */
void daemon_memory_switch_to(struct daemon_memory *memory, uint64_t event_prefix, bool keep_alerts);

#endif
