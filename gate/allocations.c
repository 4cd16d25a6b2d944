// SPDX-License-Identifier: GPL-2.0
/*
 * Passes the page allocator's tracepoint on as requests. The kernel would skip a BPF program on
 * that tracepoint while another run of it is interrupted or preempted, and the tags would miss an
 * owner.
 *
 * The gate is armed under the lock of all tracepoints, and cannot add or remove a probe then. So
 * the daemon writes to the parameter `allocations` afterwards, and a worker removes the probe.
 */
#include <linux/module.h>
#include <linux/tracepoint.h>
#include <linux/workqueue.h>

#include "internal.h"

#define TRACEPOINT "mm_page_alloc"

static DEFINE_MUTEX(probe_lock);
static struct tracepoint *probed;
static bool allowed;
static bool fired;

static void page_allocated(void *unused, struct page *page, unsigned int order, gfp_t gfp,
			   int migratetype)
{
	struct dmg_request *request;
	unsigned long flags;

	if (unlikely(!READ_ONCE(fired)))
		WRITE_ONCE(fired, true);
	if (!dmg_allocation_matters((__force u32)gfp, order) || !page || this_cpu_read(asking))
		return;
	request = begin_request(DMG_REQUEST_ALLOC, &flags);
	request->block.pfn = page_to_pfn(page);
	request->block.order = order;
	request->block.gfp = (__force u32)gfp;
	ask(request);
	end_request(flags);
}

static void find_tracepoint(struct tracepoint *tracepoint, void *found)
{
	if (!strcmp(tracepoint->name, TRACEPOINT))
		*(struct tracepoint **)found = tracepoint;
}

static int add_probe(const char *value, const struct kernel_param *parameter)
{
	struct tracepoint *found = NULL;
	int error = 0;

	for_each_kernel_tracepoint(find_tracepoint, &found);
	mutex_lock(&probe_lock);
	if (!found || !READ_ONCE(allowed))
		error = found ? -ENOTCONN : -ENOENT;
	else if (!probed)
		error = tracepoint_probe_register(found, page_allocated, NULL);
	if (!error)
		WRITE_ONCE(probed, found);
	mutex_unlock(&probe_lock);
	return error;
}

module_param_call(allocations, add_probe, NULL, NULL, 0200);
MODULE_PARM_DESC(allocations, "Written by dmguardd: pass allocations on while the gate is armed");

static void remove_probe(struct work_struct *work)
{
	mutex_lock(&probe_lock);
	if (probed && !READ_ONCE(allowed)) {
		tracepoint_probe_unregister(probed, page_allocated, NULL);
		WRITE_ONCE(probed, NULL);
	}
	mutex_unlock(&probe_lock);
}

static DECLARE_WORK(remover, remove_probe);

void allocations_allow(bool armed)
{
	bool was_armed = READ_ONCE(allowed);

	WRITE_ONCE(allowed, armed);
	WRITE_ONCE(fired, false);
	/* The removal of the module's event disarms once more, after allocations_exit(). */
	if (was_armed && !armed)
		schedule_work(&remover);
}

const char *allocations_listed(bool only_fired)
{
	return READ_ONCE(probed) && READ_ONCE(allowed) && (!only_fired || READ_ONCE(fired)) ?
		       TRACEPOINT :
		       NULL;
}

void allocations_exit(void)
{
	flush_work(&remover);
	tracepoint_synchronize_unregister();
}
