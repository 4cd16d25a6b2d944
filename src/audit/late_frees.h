/* SPDX-License-Identifier: GPL-2.0 */
/* Flushes the frees that the kernel has deferred, as far as a process can. */
#ifndef DMG_AUDIT_LATE_FREES_H
#define DMG_AUDIT_LATE_FREES_H

void late_frees_flush(void);

#endif
