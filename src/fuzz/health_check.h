/* SPDX-License-Identifier: GPL-2.0 */
/* Decides from the daemon's status whether the monitor has failed during a fuzzing run. */
#ifndef DMG_FUZZ_HEALTH_CHECK_H
#define DMG_FUZZ_HEALTH_CHECK_H

#include "base/json.h"

/* How long the daemon may take to reply, or to repair a loss. */
#define HEALTH_CHECK_TIMEOUT_SECONDS   120
#define HEALTH_CHECK_FAILED_STARTS     3
#define HEALTH_CHECK_MISSES_PER_SECOND 1000

/* Starts as all zeros. Times are in seconds, and above 0. The first failure is never cleared. */
struct health_check {
	bool has_replied;
	bool is_restarted;
	unsigned int deaths_since_reply;
	uint64_t live_at;
	uint64_t degraded_since;
	uint64_t counted_at;
	int64_t misses;	  /* the count at counted_at */
	char failure[96]; /* a crash title, or empty while the monitor is healthy */
	const char *reason;
};

void health_check_see_status(struct health_check *health_check, json_object *status, uint64_t now);
void health_check_see_death(struct health_check *health_check);
void health_check_see_time(struct health_check *health_check, uint64_t now);

#endif
