/* SPDX-License-Identifier: GPL-2.0 */
/* Follows the log for one sink. Sinks share nothing, so none can delay another. */
#ifndef DMG_SHIP_SINK_H
#define DMG_SHIP_SINK_H

#include "ship/metrics.h"

struct sink;

/* With once, the sink stops at the end of the log or at its first failure. */
int sink_open(struct sink **sink, const struct config *config, size_t index, bool once,
	      struct sink_metrics *metrics, struct error *error);
void sink_close(struct sink *sink);

/* A thread's main function. Runs until it is asked to stop, and returns an exit status. */
int sink_run(struct sink *sink);

#endif
