/* SPDX-License-Identifier: GPL-2.0 */
/* The shipper's metrics, as a file for node_exporter. It listens on no port. */
#ifndef DMG_SHIP_METRICS_H
#define DMG_SHIP_METRICS_H

#include <stdatomic.h>

#include "ship/config.h"

/* A sink's thread writes these, and the main thread reads them. */
struct sink_metrics {
	atomic_bool is_failing;
	atomic_llong failures;
	atomic_llong set_aside;
	atomic_llong waiting_since_ms; /* the time of the oldest record not yet sent, or 0 */
};

/* Writes the file until a stop is requested. There are metrics for each sink of the config. */
void metrics_run(const char *path, const struct config *config, const struct sink_metrics *sinks);

#endif
