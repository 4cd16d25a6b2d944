/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the fields of a record that are also used outside JSON: in a header, an id or a time. */
#ifndef DMG_SHIP_FIELDS_H
#define DMG_SHIP_FIELDS_H

#include "base/json.h"

#define TOKEN_MAX_BYTES 64
#define HOST_MAX_BYTES	255

/* NULL unless the field is at most max letters, digits and . _ : + - */
const char *field_token(json_object *record, const char *path, size_t max);

/* The time in the form that RFC 5424 wants, or NULL. */
const char *field_timestamp(json_object *record);

/* Since the epoch. A record without a valid time gets the current one. */
int64_t field_milliseconds(json_object *record);

bool field_is_alert(json_object *record);

/* Copies a string, number or flag that is present. */
void field_copy(json_object *to, const char *to_path, json_object *from, const char *from_path);

#endif
