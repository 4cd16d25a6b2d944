// SPDX-License-Identifier: GPL-2.0
/* Decides when to walk the page tables: at once when something waits for it, but not all the time.
 */
#include "daemon/daemon_internal.h"

#include <sys/param.h>

#include "base/util.h"
#include "monitor/walk.h"

#define MIN_PAUSE_NS   (NS_PER_SECOND / 10)
#define PAUSE_PER_WORK 4

/* The wait doubles while pages only have to be looked at again. */
#define MIN_RECHECK_NS (NS_PER_SECOND / 2)
#define MAX_RECHECK_NS (16 * NS_PER_SECOND)

#define WALK_WAKEUPS (DMG_WAKEUP_WALK | DMG_WAKEUP_RECHECK | DMG_WAKEUP_DRIVER_IDS)

/* A driver that owns no page loses its id, and with it its past, only once another has got none. */
static void recycle_driver_ids(struct daemon *daemon)
{
	uint64_t refused = monitor_counter(daemon->monitor, DMG_COUNT_FULL(DMG_TABLE_DRIVERS));

	monitor_command(daemon->monitor, DMG_COMMAND_RECYCLE_DRIVER_IDS,
			refused != daemon->walk_pace.drivers_refused, 0);
	daemon->walk_pace.drivers_refused = refused;
}

bool daemon_walk(struct daemon *daemon, uint64_t now, bool at_once)
{
	struct walk_pace *pace = &daemon->walk_pace;

	if (!daemon_is_due(daemon, DUE_WALK, now) && !at_once)
		return false;

	uint64_t wakeups = daemon_take_wakeups(daemon, WALK_WAKEUPS);

	if (wakeups & DMG_WAKEUP_DRIVER_IDS)
		recycle_driver_ids(daemon);
	pace->is_wanted = monitor_walk(daemon->monitor, 0) != 0;

	uint64_t ended = clock_ns(CLOCK_MONOTONIC);

	pace->not_before = ended + MAX((ended - now) * PAUSE_PER_WORK, MIN_PAUSE_NS);
	pace->recheck_wait_ns = wakeups & DMG_WAKEUP_RECHECK && !(wakeups & DMG_WAKEUP_WALK) ?
					MIN(2 * pace->recheck_wait_ns, MAX_RECHECK_NS) :
					0;
	pace->recheck_wait_ns = MAX(pace->recheck_wait_ns, MIN_RECHECK_NS);
	pace->recheck_not_before = MAX(ended + pace->recheck_wait_ns, pace->not_before);
	return true;
}

/* The flags stay set until the walk, so that however many suspects come, they wake the daemon once.
 */
void daemon_plan_walk(struct daemon *daemon, uint64_t now)
{
	const struct walk_pace *pace = &daemon->walk_pace;
	uint64_t wakeups = monitor_state(daemon->monitor)->wakeups & WALK_WAKEUPS;

	if (pace->is_wanted || wakeups & ~DMG_WAKEUP_RECHECK)
		daemon->deadlines[DUE_WALK] = MAX(pace->not_before, now);
	else
		daemon->deadlines[DUE_WALK] = wakeups ? MAX(pace->recheck_not_before, now) : 0;
}
