/* SPDX-License-Identifier: GPL-2.0 */
/* When to make up for one cause of lost coverage, which is costly and fails while it goes on. */
#ifndef DMG_DAEMON_BACKOFF_H
#define DMG_DAEMON_BACKOFF_H

#include <stdbool.h>
#include <stdint.h>

/* An episode lasts until its cause has been still for a while, which doubles when it returns. */
struct backoff {
	bool open;
	uint64_t seen;
	uint64_t before;
	uint64_t wait_ns;
	uint64_t due;
	uint64_t ended_at;
};

/* Watches for the end of an episode's losses. Unlike the episode, it ends with the daemon. */
struct quiet_period {
	uint64_t losses;
	uint64_t due; /* 0 unless there have been losses that no attempt caused */
	unsigned false_ends;
};

void backoff_open(struct backoff *backoff, struct quiet_period *quiet_period, uint64_t losses,
		  uint64_t now, bool is_supervised);

/* Whether to make an attempt now. It has succeeded if the losses are no more than episode->seen. */
bool backoff_wants_attempt(struct backoff *backoff, struct quiet_period *quiet_period,
			   uint64_t losses, uint64_t now);

void backoff_attempt_failed(struct backoff *backoff, struct quiet_period *quiet_period,
			    uint64_t losses, uint64_t began, uint64_t ended);

uint64_t backoff_next_check(const struct backoff *backoff, const struct quiet_period *quiet_period);

#endif
