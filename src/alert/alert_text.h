/* SPDX-License-Identifier: GPL-2.0 */
/* Shows records of the log to a person. They may hold anything. */
#ifndef DMG_ALERT_ALERT_TEXT_H
#define DMG_ALERT_ALERT_TEXT_H

#include "base/json.h"

void alert_print_header(void);
void alert_print_row(json_object *record);

/*
 * The notes may be NULL. They hold `repeats`, `source` with the places of each frame by its text,
 * and `without_source` with sentences.
 */
void alert_print_story(json_object *alert, json_object *notes);

#endif
