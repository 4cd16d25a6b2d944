/* SPDX-License-Identifier: GPL-2.0 */
/* A suspect is a mapped page that seems to dangle. Rechecks confirm it or clear it. */
#ifndef DMG_AUDIT_SUSPECTS_H
#define DMG_AUDIT_SUSPECTS_H

#include <stdbool.h>
#include <stddef.h>

#include "audit.h"
#include "base/json.h"

/* One table with gigabytes of suspects must not use up the room for the others. */
#define MAX_SUSPECTS_OF_SPACE (1U << 16)
#define MAX_FINDINGS_OF_SPACE 256

#define ROUND_PAUSE_MICROSECONDS 40000

struct suspect {
	struct dmg_suspect seen;
	struct dmg_kernel_page kernel_page;
	unsigned int dangling_rounds;
	unsigned int clean_rounds;
};

int suspects_append(struct suspect **suspects, size_t *count, struct suspect suspect);

/* Notes the result of a recheck. Returns false once the suspect is cleared. */
bool suspect_note_round(struct suspect *suspect, const struct dmg_suspect *seen);
bool suspect_is_confirmed(const struct suspect *suspect);

/*
 * Describes the first suspect and those that adjoin it in the same state, up to `most` of them and
 * to the address `end` unless that is 0. Returns how many the finding covers.
 */
size_t suspects_describe(json_object *finding, enum dmg_domain domain, const struct suspect *first,
			 size_t most, uint64_t end);

#endif
