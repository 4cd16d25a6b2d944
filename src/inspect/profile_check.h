/* SPDX-License-Identifier: GPL-2.0 */
/* Matches each function of a profile against a module, and says what stands in the way. */
#ifndef DMG_INSPECT_PROFILE_CHECK_H
#define DMG_INSPECT_PROFILE_CHECK_H

#include "inspect/module_file.h"
#include "profile/profile.h"

/*
 * Adds `fits`, `functions`, `unfit` and, where they apply, `reason`, `warnings` and
 * `compiler_flags` to the result.
 */
void profile_check(const struct profile *profile, const struct module_file *module,
		   json_object *result);

#endif
