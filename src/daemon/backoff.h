/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Decides when to attempt the repair for one cause of lost coverage. A repair is costly, and fails
 * while the losses continue.
 */
#ifndef DMG_DAEMON_BACKOFF_H
#define DMG_DAEMON_BACKOFF_H

#include <stdbool.h>
#include <stdint.h>

/*
 * Open from the first loss until a repair succeeds. That takes wait_ns without a new loss, and
 * wait_ns doubles whenever the cause comes back.
 */
struct backoff {
	bool open;
	uint64_t seen;
	uint64_t before;
	uint64_t wait_ns;
	uint64_t due;
	uint64_t ended_at;
};

/*
 * Detects that the losses have stopped, so that a repair need not wait until backoff->due. Unlike
 * the backoff, it is not kept for the next daemon.
 */
struct quiet_period {
	uint64_t losses;
	uint64_t due; /* 0 unless there were losses outside a repair attempt */
	unsigned false_ends;
};

void backoff_open(struct backoff *backoff, struct quiet_period *quiet_period, uint64_t losses,
		  uint64_t now, bool is_supervised);

/* Whether to attempt a repair now. It succeeded if the losses then do not exceed backoff->seen. */
bool backoff_wants_attempt(struct backoff *backoff, struct quiet_period *quiet_period,
			   uint64_t losses, uint64_t now);

void backoff_attempt_failed(struct backoff *backoff, struct quiet_period *quiet_period,
			    uint64_t losses, uint64_t began, uint64_t ended);

uint64_t backoff_next_check(const struct backoff *backoff, const struct quiet_period *quiet_period);

#endif
