/* SPDX-License-Identifier: GPL-2.0 */
/* Makes a record smaller, in steps that each give up more. */
#ifndef DMG_SHIP_SHORTEN_H
#define DMG_SHIP_SHORTEN_H

#include "base/json.h"

/* A new, marked record, or NULL past the last step. That one leaves a few hundred bytes. */
json_object *shorten(json_object *record, size_t original_bytes, size_t step);

#endif
