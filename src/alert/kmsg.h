/* SPDX-License-Identifier: GPL-2.0 */
/* Writes to the kernel log, where a fuzzer looks for crashes. */
#ifndef DMG_ALERT_KMSG_H
#define DMG_ALERT_KMSG_H

#include "base/json.h"
#include "base/names.h"

/* Fails, and says why, if what is written there would be lost. */
int kmsg_check(void);

/* An alert of at least that severity reads as a crash. A change of coverage is a plain line. */
void kmsg_report(json_object *record, enum severity threshold);

/* The monitor itself has failed, which reads as a crash too. */
void kmsg_failure(const char *title, const char *details);

void kmsg_note(const char *message);

/* Takes a text of kmsg_text.h. Safe in a signal handler. */
int kmsg_write_crash(const char *text);

#endif
