/* SPDX-License-Identifier: GPL-2.0 */
/* The part of the one-shot audit that covers the IOMMU's tables. */
#ifndef DMG_AUDIT_DEVICES_H
#define DMG_AUDIT_DEVICES_H

#include "audit/outcome.h"
#include "audit/program.h"

/* Walks them, and adds to the report what it found and what it could not examine. */
void devices_audit(struct outcome *outcome, const struct audit_program *program);

#endif
