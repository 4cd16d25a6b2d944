/* SPDX-License-Identifier: GPL-2.0 */
/* Reads a JSON array of strings. */
#ifndef DMG_BASE_JSON_LIST_H
#define DMG_BASE_JSON_LIST_H

#include "base/json.h"

/* The index must be below json_length(). A null reads as "". */
static inline const char *json_text_in(json_object *array, size_t index)
{
	return json_object_get_string(json_object_array_get_idx(array, index)) ?: "";
}

#endif
