/* SPDX-License-Identifier: GPL-2.0 */
/* The monitor that a watch listens to: the running daemon, or else one of the audit's own. */
#ifndef DMG_AUDIT_SOURCE_H
#define DMG_AUDIT_SOURCE_H

#include <sys/types.h>

#include "alert/log_reader.h"
#include "audit/options.h"

struct source {
	pid_t own_monitor; /* or 0 */
	int own_log;
	struct log_reader *log; /* at the first record of the watch */
	json_object *first_status;
};

/* Returns once the monitor is attached. It must be closed after a failure too. */
int source_open(struct source *source, const struct audit_options *options, struct error *error);

/* Makes the monitor write all that is pending. NULL if it does not answer. */
json_object *source_status(void);

/* Ends a monitor of the audit's own. Its log stays readable. False if it failed. */
bool source_stop(struct source *source);
void source_close(struct source *source);

#endif
