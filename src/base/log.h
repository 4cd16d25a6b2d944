/* SPDX-License-Identifier: GPL-2.0 */
/* Messages for the person at the terminal, on standard error. */
#ifndef DMG_BASE_LOG_H
#define DMG_BASE_LOG_H

void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
