/* SPDX-License-Identifier: GPL-2.0 */
/* The pages of an audit's finding, which the audit and the daemon both write. */
#ifndef DMG_BASE_FINDING_H
#define DMG_BASE_FINDING_H

#include "base/json.h"

void finding_set_range(json_object *finding, uint64_t address, size_t pages, uint64_t first_pfn);

/* Only the first few are listed. */
void finding_add_pfn(json_object *finding, uint64_t pfn);

#endif
