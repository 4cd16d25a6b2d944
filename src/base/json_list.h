/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the items of a JSON array. */
#ifndef DMG_BASE_JSON_LIST_H
#define DMG_BASE_JSON_LIST_H

#include <string.h>

#include "base/json.h"

/* The index must be below json_length(). A null reads as "". */
static inline const char *json_text_in(json_object *array, size_t index)
{
	return json_object_get_string(json_object_array_get_idx(array, index)) ?: "";
}

/* The first object whose key has this text, or NULL. */
static inline json_object *json_item_with(json_object *array, const char *key, const char *text)
{
	for (size_t i = 0; i < json_length(array); i++)
		if (!strcmp(json_text_at(json_object_array_get_idx(array, i), key), text))
			return json_object_array_get_idx(array, i);
	return NULL;
}

#endif
