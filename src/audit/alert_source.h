/* SPDX-License-Identifier: GPL-2.0 */
/* The monitor that a watch listens to: the running daemon, or else one of the audit's own. */
#ifndef DMG_AUDIT_ALERT_SOURCE_H
#define DMG_AUDIT_ALERT_SOURCE_H

#include <sys/types.h>

#include "alert/log_reader.h"
#include "audit/options.h"

struct alert_source {
	pid_t own_monitor; /* or 0 */
	int own_log;
	struct log_reader *log; /* at the first record of the watch */
	json_object *first_status;
};

/* Returns once the monitor is attached. It must be closed after a failure too. */
int alert_source_open(struct alert_source *source, const struct audit_options *options,
		      struct error *error);

/* Makes the monitor write all that is pending. NULL if it does not answer. */
json_object *alert_source_status(void);

/* Ends the audit's own monitor, if any, and fails if that did. Its log stays readable. */
int alert_source_stop(struct alert_source *source);
void alert_source_close(struct alert_source *source);

#endif
