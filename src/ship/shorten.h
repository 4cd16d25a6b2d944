/* SPDX-License-Identifier: GPL-2.0 */
/* Makes a record smaller, in steps that each drop more. */
#ifndef DMG_SHIP_SHORTEN_H
#define DMG_SHIP_SHORTEN_H

#include "base/json.h"

/* A new record, marked as truncated, or NULL past the last step (a few hundred bytes). */
json_object *shorten(json_object *record, size_t original_bytes, size_t step);

#endif
