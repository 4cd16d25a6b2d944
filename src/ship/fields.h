/* SPDX-License-Identifier: GPL-2.0 */
/* The fields of a record that leave its JSON: for a header, an id or a time. */
#ifndef DMG_SHIP_FIELDS_H
#define DMG_SHIP_FIELDS_H

#include "base/json.h"

#define TOKEN_MAX_BYTES 64
#define HOST_MAX_BYTES	255

/* The text if it is only letters, digits and . _ : + - and no longer than this, or else NULL. */
const char *field_token(json_object *record, const char *path, size_t most);

/* The time in the form that RFC 5424 wants, or NULL. */
const char *field_timestamp(json_object *record);

/* Since 1970. It is the present for a record without a time. */
int64_t field_milliseconds(json_object *record);

bool field_is_alert(json_object *record);

/* Copies a string, number or flag that is present. */
void field_copy(json_object *to, const char *to_path, json_object *from, const char *from_path);

#endif
