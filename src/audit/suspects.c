// SPDX-License-Identifier: GPL-2.0
#include "audit/suspects.h"

#include <errno.h>

#include "base/finding.h"
#include "base/names.h"
#include "base/util.h"

/* Page tables change under the walk, so a suspect must dangle in three of up to five rechecks. */
#define DECIDING_ROUNDS 3

int suspects_append(struct suspect **suspects, size_t *count, struct suspect suspect)
{
	if (!(*count & (*count - 1))) {
		struct suspect *grown =
			reallocarray(*suspects, *count ? 2 * *count : 1, sizeof(*grown));

		if (!grown)
			return -ENOMEM;
		*suspects = grown;
	}
	(*suspects)[(*count)++] = suspect;
	return 0;
}

bool suspect_note_round(struct suspect *suspect, const struct dmg_suspect *seen)
{
	if (seen->page_state == DMG_PAGE_LIVE)
		return ++suspect->clean_rounds < DECIDING_ROUNDS;
	suspect->seen = *seen;
	suspect->dangling_rounds++;
	return true;
}

bool suspect_is_confirmed(const struct suspect *suspect)
{
	return suspect->dangling_rounds >= DECIDING_ROUNDS;
}

static const char *state_name(uint32_t page_state)
{
	return page_state == DMG_PAGE_KERNEL_STACK ? "kernel-stack" : page_state_names[page_state];
}

static size_t run_length(const struct suspect *first, size_t most, uint64_t end)
{
	const uint64_t page_size = getpagesize();
	size_t length = 1;

	for (; length < most; length++) {
		const struct dmg_suspect *next = &first[length].seen;

		if (next->address != first->seen.address + length * page_size ||
		    (end && next->address >= end) || next->page_state != first->seen.page_state ||
		    next->ordinary != first->seen.ordinary)
			break;
	}
	return length;
}

size_t suspects_describe(json_object *finding, enum dmg_domain domain, const struct suspect *first,
			 size_t most, uint64_t end)
{
	size_t pages = run_length(first, most, end);

	json_set_text(finding, "page_state", state_name(first->seen.page_state));
	json_set_text(finding, "domain", domain_names[domain]);
	json_set_text(finding, "mapping", first->seen.ordinary ? "ordinary" : "raw");
	finding_set_range(finding, first->seen.address, pages, first->seen.pfn);
	for (size_t i = 0; i < pages; i++)
		finding_add_pfn(finding, first[i].seen.pfn);
	return pages;
}
