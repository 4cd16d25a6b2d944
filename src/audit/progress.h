/* SPDX-License-Identifier: GPL-2.0 */
/* One line on standard error that says how far the audit is. Only a terminal gets it. */
#ifndef DMG_AUDIT_PROGRESS_H
#define DMG_AUDIT_PROGRESS_H

/* Cheap to call often. The text is not escaped, so it must hold nothing that a process chose. */
void progress_show(const char *format, ...) __attribute__((format(printf, 1, 2)));
void progress_clear(void);

#endif
