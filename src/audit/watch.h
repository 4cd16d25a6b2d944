/* SPDX-License-Identifier: GPL-2.0 */
/* The audit with the full monitor, for a time or for as long as a command runs. */
#ifndef DMG_AUDIT_WATCH_H
#define DMG_AUDIT_WATCH_H

#include "audit/options.h"
#include "audit/outcome.h"

/* Without --json it prints each alert as it comes. */
void watch_audit(struct outcome *outcome, const struct audit_options *options);
void watch_print(const struct outcome *outcome);

#endif
