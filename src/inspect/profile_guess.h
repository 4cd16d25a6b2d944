/* SPDX-License-Identifier: GPL-2.0 */
/* Writes a first profile, from the names, prototypes and callees of a module's functions. */
#ifndef DMG_INSPECT_PROFILE_GUESS_H
#define DMG_INSPECT_PROFILE_GUESS_H

#include "inspect/module_file.h"

/* Returns a new profile, or NULL if nothing looks like a pool or a table. It logs what it drops. */
json_object *profile_guess(const struct module_file *module);

#endif
