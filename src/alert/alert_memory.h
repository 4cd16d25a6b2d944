/* SPDX-License-Identifier: GPL-2.0 */
/* Remembers recent alerts, so that later counts can name the alert they belong to. */
#ifndef DMG_ALERT_ALERT_MEMORY_H
#define DMG_ALERT_ALERT_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ALERT_MEMORY_SIZE 4096
#define EVENT_ID_TEXT	  40

struct past_alert {
	uint64_t bug; /* the monitor's hash, made from stack addresses */
	uint64_t process;
	uint64_t signature;
	uint64_t fingerprint;
	bool is_minor;
	char id[EVENT_ID_TEXT]; /* empty if an exception kept it out of the log */
	bool is_habit;
};

/* The oldest entry makes room for a new one. */
struct alert_memory {
	struct past_alert alerts[ALERT_MEMORY_SIZE];
	size_t added;
};

void alert_memory_add(struct alert_memory *memory, struct past_alert alert);

/* Finds this process's alert for the bug, or else the latest one of any process. */
const struct past_alert *alert_memory_by_bug(const struct alert_memory *memory, uint64_t bug,
					     uint64_t process);

/*
 * Finds this process's alert with the same signature (see struct blame). The monitor may have taken
 * it for another bug, since it compares whole stacks.
 */
const struct past_alert *alert_memory_by_signature(const struct alert_memory *memory,
						   uint64_t signature, uint64_t process);

#endif
