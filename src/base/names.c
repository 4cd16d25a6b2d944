// SPDX-License-Identifier: GPL-2.0
/* Each table is sized by its last entry, so one that is too short clashes with its declaration. */
#include <strings.h>

#include "events.h"
#include "state.h"

const char *const mode_names[] = {
	[DMG_MODE_AUDIT] = "audit",
	[DMG_MODE_CONTAIN] = "contain",
	[DMG_MODE_BLOCK] = "block",
};

const char *const kind_names[] = {
	[DMG_FREE_BEFORE_UNMAP] = "free-before-unmap",
	[DMG_MAP_AFTER_FREE] = "map-after-free",
};

const char *const domain_names[] = {
	[DMG_DOMAIN_CPU] = "cpu",	[DMG_DOMAIN_IOMMU] = "iommu", [DMG_DOMAIN_GPU] = "gpu",
	[DMG_DOMAIN_KERNEL] = "kernel", [DMG_DOMAIN_KVM] = "kvm",
};

const char *const page_state_names[] = {
	[DMG_PAGE_LIVE] = "live",
	[DMG_PAGE_FREE] = "free",
	[DMG_PAGE_TABLE] = "page-table",
	[DMG_PAGE_ANONYMOUS] = "anonymous",
	[DMG_PAGE_QUARANTINED] = "quarantined",
	[DMG_PAGE_POOLED] = "pooled",
	[DMG_PAGE_OTHER_CLIENT] = "other-client",
	[DMG_PAGE_OTHER_OWNER] = "other-owner",
	[DMG_PAGE_PIPE] = "pipe",
	[DMG_PAGE_SLAB] = "slab",
	[DMG_PAGE_CACHE] = "page-cache",
};

const char *const response_names[] = {
	[DMG_REPORTED] = "reported",
	[DMG_CONTAINED] = "contained",
	[DMG_BLOCKED] = "blocked",
};

const char *const spared_names[] = {
	[DMG_SPARED_NOBODY] = "nobody",		[DMG_SPARED_PROTECTED] = "protected",
	[DMG_SPARED_NO_PROCESS] = "no-process", [DMG_SPARED_UNCONFIRMED] = "unconfirmed",
	[DMG_SPARED_KILL_LIMIT] = "kill-limit", [DMG_SPARED_TABLE_FULL] = "table-full",
};

const char *const context_names[] = {
	[DMG_CONTEXT_TASK] = "task",
	[DMG_CONTEXT_KERNEL_THREAD] = "kernel-thread",
	[DMG_CONTEXT_INTERRUPT] = "interrupt",
};

const char *const counter_names[] = {
	[DMG_COUNT_VIOLATIONS] = "violations",
	[DMG_COUNT_VIOLATING_PAGES] = "violating_pages",
	[DMG_COUNT_CPU_MAPPED] = "cpu_pages_mapped",
	[DMG_COUNT_CPU_UNMAPPED] = "cpu_pages_unmapped",
	[DMG_COUNT_IOMMU_MAPPED] = "iommu_pages_mapped",
	[DMG_COUNT_IOMMU_UNMAPPED] = "iommu_pages_unmapped",
	[DMG_COUNT_GPU_MAPPED] = "gpu_pages_mapped",
	[DMG_COUNT_GPU_UNMAPPED] = "gpu_pages_unmapped",
	[DMG_COUNT_KVM_MAPPED] = "kvm_pages_mapped",
	[DMG_COUNT_KVM_UNMAPPED] = "kvm_pages_unmapped",
	[DMG_COUNT_KERNEL_MAPPED] = "kernel_pages_mapped",
	[DMG_COUNT_KERNEL_UNMAPPED] = "kernel_pages_unmapped",
	[DMG_COUNT_UNMATCHED_UNMAPS] = "unmatched_unmaps",
	[DMG_COUNT_DRIFT] = "drift",
	[DMG_COUNT_RING_FULL] = "ring_full",
	[DMG_COUNT_UNDECIDED] = "undecided",
	[DMG_COUNT_CONDEMNED] = "condemned",
	[DMG_COUNT_KILLS_WITHHELD] = "kills_withheld",
	[DMG_COUNT_DENIED] = "denied",
	[DMG_COUNT_FREES_REFUSED] = "frees_refused",
	[DMG_COUNT_FREES_DELAYED] = "frees_delayed",
	[DMG_COUNT_MAPS_REFUSED] = "maps_refused",
	[DMG_COUNT_STACKS_RECOGNIZED] = "stacks_recognized",
	[DMG_COUNT_SUSPECTS] = "suspects",
	[DMG_COUNT_SUSPECTS_CLEARED] = "suspects_cleared",
	[DMG_COUNT_BRIEF_MAPPINGS] = "brief_mappings",
	[DMG_COUNT_STOPPED_MAPPINGS] = "stopped_mappings",
	[DMG_COUNT_DIVERTED] = "diverted",
};

const char *const table_names[] = {
	[DMG_TABLE_MAPPINGS] = "mappings",   [DMG_TABLE_DEVICE_MAPPINGS] = "device_mappings",
	[DMG_TABLE_MAP_CALLS] = "map_calls", [DMG_TABLE_DOMAINS] = "domains",
	[DMG_TABLE_HOTPLUG] = "hotplug",     [DMG_TABLE_DRIVERS] = "drivers",
	[DMG_TABLE_CLIENTS] = "clients",     [DMG_TABLE_SEARCHES] = "searches",
};

const char *const rule_event_names[] = {
	[DMG_RULE_ALLOC] = "alloc", [DMG_RULE_FREE] = "free", [DMG_RULE_MAP] = "map",
	[DMG_RULE_UNMAP] = "unmap", [DMG_RULE_END] = "end",   [DMG_RULE_CLOSING] = "closing",
	[DMG_RULE_MOVE] = "move",
};

#include "base/names.h"

int mode_by_name(const char *name)
{
	for (int mode = 0; mode < DMG_MODE_COUNT; mode++)
		if (!strcasecmp(name, mode_names[mode]))
			return mode;
	return -1;
}

const char *severity_name(enum severity severity)
{
	return severity == SEVERITY_HIGH ? "high" : severity == SEVERITY_MEDIUM ? "medium" : "low";
}

int severity_by_name(const char *name)
{
	static const enum severity all[] = { SEVERITY_LOW, SEVERITY_MEDIUM, SEVERITY_HIGH };

	for (size_t i = 0; i < sizeof(all) / sizeof(*all); i++)
		if (!strcasecmp(name, severity_name(all[i])))
			return all[i];
	return -1;
}
