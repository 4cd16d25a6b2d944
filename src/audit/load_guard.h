/* SPDX-License-Identifier: GPL-2.0 */
/* Keeps a process that loads a module from going on until the module's profile is attached. */
#ifndef DMG_AUDIT_LOAD_GUARD_H
#define DMG_AUDIT_LOAD_GUARD_H

/*
 * Guards the caller and all that it starts. The guard is a process that ends with the last of them.
 * Where that cannot be had, nothing is held, and the monitor reports a profile that came too late.
 */
void load_guard_start(void);

#endif
