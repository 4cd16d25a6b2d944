/* SPDX-License-Identifier: GPL-2.0 */
/* The one-shot audit: which pages that processes map now are free, or somebody else's? */
#ifndef DMG_AUDIT_PAGES_H
#define DMG_AUDIT_PAGES_H

#include "audit/outcome.h"

void pages_audit(struct outcome *outcome, const char *btf_path);
void pages_print(const struct outcome *outcome);

#endif
