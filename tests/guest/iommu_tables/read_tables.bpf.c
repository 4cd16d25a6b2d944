// SPDX-License-Identifier: GPL-2.0
/* Lets a test call the readers of IOMMU tables and groups through BPF_PROG_TEST_RUN. */
#include "lib/iommu_group.h"
#include "state/iommu_tables.h"

#include "request.h"

#define READS_AT_ONCE 256

char LICENSE[] SEC("license") = "GPL";

struct request request;
struct iommu_table opened;

/* The test driver's own domains are in no group, so this is how the test learns of them. */
SEC("kprobe/iommu_iova_to_phys")
int note_domain(struct pt_regs *regs)
{
	u64 arguments[PROBE_ARGUMENTS];

	probed_arguments(regs, arguments);
	request.domain = arguments[0];
	return 0;
}

SEC("raw_tp")
int open_table(void *unused)
{
	int has_table =
		iommu_table_open(&opened, request.domain, iommu_table_format(request.domain));

	request.levels = opened.levels;
	return has_table;
}

SEC("raw_tp")
int read_table(void *unused)
{
	int status = iommu_table_read(&opened, request.iova);

	request.pfn = opened.pfn;
	request.start = opened.start;
	request.last = opened.last;
	if (status == PTE_IN_FLUX)
		return ANSWER_IN_FLUX;
	return status == PTE_PRESENT ? ANSWER_ENTRY : ANSWER_HOLE;
}

GLOBAL_FUNC int read_afresh(void)
{
	struct iommu_table table = {};
	int status = iommu_table_open(&table, request.domain, opened.format) ?
			     iommu_table_read(&table, request.iova) :
			     PTE_GONE;

	if (status == PTE_IN_FLUX)
		request.in_flux++;
	else if (status == PTE_PRESENT && table.pfn == request.pfn)
		request.right++;
	else
		request.wrong++;
	return 0;
}

static long read_callback(u32 iter, void *unused)
{
	read_afresh();
	return LOOP_ON;
}

/* The iova maps the pfn all the while. */
SEC("raw_tp")
int read_often(void *unused)
{
	bpf_loop(READS_AT_ONCE, read_callback, NULL, 0);
	return 0;
}

/* Returns -1 if the descriptor is no group's, and else whether the group pads. */
SEC("raw_tp")
int read_group(void *unused)
{
	struct iommu_group *group = iommu_group_of_fd(request.group_fd);

	return group ? iommu_group_pads((u64)group) : -1;
}
