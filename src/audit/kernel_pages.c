// SPDX-License-Identifier: GPL-2.0
#include "audit/kernel_pages.h"

#include <errno.h>
#include <string.h>

#include "audit/progress.h"
#include "base/util.h"

static int by_pfn(const void *left, const void *right)
{
	const struct dmg_kernel_page *a = left;
	const struct dmg_kernel_page *b = right;

	return (a->pfn > b->pfn) - (a->pfn < b->pfn);
}

static int list_kind(struct kernel_pages *kernel_pages, const struct audit_program *program,
		     __u32 page_state)
{
	struct dmg_audit *shared = program->shared;
	int result = DMG_AUDIT_MORE;

	shared->kernel_page = (struct dmg_kernel_page){ .page_state = page_state };
	while (result == DMG_AUDIT_MORE) {
		struct dmg_kernel_page *grown = reallocarray(
			kernel_pages->by_pfn,
			power_of_two_from(kernel_pages->count + DMG_AUDIT_BATCH), sizeof(*grown));

		if (!grown)
			return -ENOMEM;
		kernel_pages->by_pfn = grown;
		progress_show("Listing stacks, tables and pipes, %zu pages so far",
			      kernel_pages->count);
		result = audit_program_run(program, DMG_AUDIT_KERNEL_PAGES);
		if (result < 0)
			return result;
		memcpy(grown + kernel_pages->count, shared->kernel_pages,
		       shared->count * sizeof(*grown));
		kernel_pages->count += shared->count;
	}
	return 0;
}

int kernel_pages_list(struct kernel_pages *kernel_pages, const struct audit_program *program)
{
	if (kernel_pages->by_pfn)
		return 0;

	int err = list_kind(kernel_pages, program, DMG_PAGE_KERNEL_STACK);

	err = err ?: list_kind(kernel_pages, program, DMG_PAGE_TABLE);
	err = err ?: list_kind(kernel_pages, program, DMG_PAGE_PIPE);
	if (!err)
		qsort(kernel_pages->by_pfn, kernel_pages->count, sizeof(*kernel_pages->by_pfn),
		      by_pfn);
	return err;
}

const struct dmg_kernel_page *kernel_pages_find(const struct kernel_pages *kernel_pages, __u64 pfn)
{
	return bsearch(&(struct dmg_kernel_page){ .pfn = pfn }, kernel_pages->by_pfn,
		       kernel_pages->count, sizeof(*kernel_pages->by_pfn), by_pfn);
}
