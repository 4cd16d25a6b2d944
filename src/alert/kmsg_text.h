/* SPDX-License-Identifier: GPL-2.0 */
/* The text of what goes to the kernel log. Each function returns a new string, or NULL. */
#ifndef DMG_ALERT_KMSG_TEXT_H
#define DMG_ALERT_KMSG_TEXT_H

#include "base/json.h"

/* An alert, laid out as the kernel's own crash reports are. */
char *kmsg_text_of_alert(json_object *record);

/* A crash without a stack. Only the title is left able to read as one. */
char *kmsg_text_of_failure(const char *title, const char *details);

/* One line that is no crash. */
char *kmsg_text_of_note(const char *message);

/* How many bytes of such a text the next write can take. They are whole lines. */
size_t kmsg_text_next_write(const char *text);

#endif
