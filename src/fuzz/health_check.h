/* SPDX-License-Identifier: GPL-2.0 */
/* Judges from the daemon's status whether a fuzzing run has gone blind. */
#ifndef DMG_FUZZ_HEALTH_CHECK_H
#define DMG_FUZZ_HEALTH_CHECK_H

#include "base/json.h"

/* How long the daemon has to answer, or to make up for events that it missed. */
#define HEALTH_CHECK_TIMEOUT_SECONDS   120
#define HEALTH_CHECK_FAILED_STARTS     3
#define HEALTH_CHECK_MISSES_PER_SECOND 1000

/* Starts as all zeros. Times are in seconds, above 0. A verdict stays once it is reached. */
struct health_check {
	bool has_replied;
	bool is_restarted;
	unsigned int deaths_since_reply;
	uint64_t live_at;
	uint64_t degraded_since;
	uint64_t counted_at;
	int64_t misses;	  /* by then */
	char failure[96]; /* a title, or empty while the monitor sees */
	const char *reason;
};

void health_check_see_status(struct health_check *health_check, json_object *status, uint64_t now);
void health_check_see_death(struct health_check *health_check);
void health_check_see_time(struct health_check *health_check, uint64_t now);

#endif
