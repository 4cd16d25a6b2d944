/* SPDX-License-Identifier: GPL-2.0 */
/* Formats text for the kernel log. Each formatter returns a new string, or NULL. */
#ifndef DMG_ALERT_KMSG_TEXT_H
#define DMG_ALERT_KMSG_TEXT_H

#include "base/json.h"

/* An alert, laid out as the kernel's own crash reports are. */
char *kmsg_text_of_alert(json_object *record);

/* A crash report without a stack. Only its title line reads as a crash to a fuzzer. */
char *kmsg_text_of_failure(const char *title, const char *details);

/* One line that does not read as a crash. */
char *kmsg_text_of_note(const char *message);

/* How many bytes of the text, in whole lines, fit in the next write. */
size_t kmsg_text_next_write(const char *text);

#endif
