/* SPDX-License-Identifier: GPL-2.0 */
/* Tells what the drivers' profiles saw during a watch. */
#ifndef DMG_AUDIT_PROFILES_H
#define DMG_AUDIT_PROFILES_H

#include "audit/outcome.h"
#include "drivers/drivers.h"

/* Lists the profiles from the monitor's two statuses, and requires those that `named` has. */
void profiles_review(struct outcome *outcome, const struct profile_options *named,
		     json_object *first, json_object *last);

void profiles_print(json_object *report);

#endif
