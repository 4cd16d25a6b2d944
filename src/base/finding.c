// SPDX-License-Identifier: GPL-2.0
#include "base/finding.h"

#include <inttypes.h>
#include <stdio.h>

#define LISTED_PFNS 64

void finding_set_range(json_object *finding, uint64_t address, size_t pages, uint64_t first_pfn)
{
	json_set_format(finding, "address", "0x%" PRIx64, address);
	json_set_number(finding, "pages", pages);
	json_set_format(finding, "pfn", "0x%" PRIx64, first_pfn);
}

void finding_add_pfn(json_object *finding, uint64_t pfn)
{
	char text[32];

	if (json_length(json_at(finding, "pfns")) >= LISTED_PFNS)
		return;
	snprintf(text, sizeof(text), "0x%" PRIx64, pfn);
	json_append(finding, "pfns", json_text(text));
}
