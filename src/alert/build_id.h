/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the GNU build ids that tie an alert's stacks to one build of the kernel and modules. */
#ifndef DMG_ALERT_BUILD_ID_H
#define DMG_ALERT_BUILD_ID_H

#include <stddef.h>

#include "base/json.h"

#define BUILD_ID_MAX_BYTES 32

/* In hexadecimal. Empty where there is none. */
struct build_id {
	char text[BUILD_ID_MAX_BYTES * 2 + 1];
};

struct build_id build_id_in_notes(const void *notes, size_t size);

/* Sets dmguard.build_ids, each MODULE=ID, for the modules in the alert's stacks and "kernel". */
void build_ids_add(json_object *alert);
struct build_id build_id_in_alert(json_object *alert, const char *module);

#endif
