/* SPDX-License-Identifier: GPL-2.0 */
/* Writes to the kernel log, where a fuzzer looks for crashes. */
#ifndef DMG_ALERT_KMSG_H
#define DMG_ALERT_KMSG_H

#include "base/error.h"
#include "base/json.h"
#include "base/names.h"

/* Fails if the kernel log cannot be written. */
int kmsg_check(struct error *error);

/*
 * Writes an alert at or above the threshold as a crash report, and a change of coverage as a plain
 * line.
 */
void kmsg_report(json_object *record, enum severity threshold);

/* Writes a failure of the monitor itself, also as a crash report. */
void kmsg_failure(const char *title, const char *details);

void kmsg_note(const char *message);

/* Writes a string that kmsg_text.h has formatted. Safe in a signal handler. */
int kmsg_write_crash(const char *text);

#endif
