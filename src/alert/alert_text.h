/* SPDX-License-Identifier: GPL-2.0 */
/* Prints records of the alert log for a person. Their content is not trusted. */
#ifndef DMG_ALERT_ALERT_TEXT_H
#define DMG_ALERT_ALERT_TEXT_H

#include "base/json.h"

void alert_print_header(void);
void alert_print_row(json_object *record);

/*
 * Prints one alert in full. `notes` may be NULL. Its keys are `repeats`, a count; `source`, the
 * source lines of each frame, keyed by the frame's text; `location`, that of the guilty call; and
 * `without_source`, messages that say why source lines are missing.
 */
void alert_print_story(json_object *alert, json_object *notes);

#endif
