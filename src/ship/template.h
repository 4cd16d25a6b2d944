/* SPDX-License-Identifier: GPL-2.0 */
/* A webhook's body: JSON whose strings may hold {{FIELD}}. A field can only ever become text. */
#ifndef DMG_SHIP_TEMPLATE_H
#define DMG_SHIP_TEMPLATE_H

#include "base/error.h"
#include "base/json.h"

/* Of one field's text. Two fit into PagerDuty's summary. */
#define TEMPLATE_FIELD_BYTES 500

int template_check(json_object *template, struct error *error);

/* Returns a new object, or NULL without memory. An absent field is empty. */
json_object *template_fill(json_object *template, json_object *record);

#endif
