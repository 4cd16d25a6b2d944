/* SPDX-License-Identifier: GPL-2.0 */
/* Walks the table of every IOMMU domain that a group uses or falls back on, once. */
#ifndef DMG_AUDIT_DOMAINS_H
#define DMG_AUDIT_DOMAINS_H

#include "audit/program.h"
#include "audit/suspects.h"

#define IOMMU_GROUPS "/sys/kernel/iommu_groups"

enum domain_fate {
	DOMAIN_WALKED,
	DOMAIN_UNREADABLE,
	DOMAIN_RESTLESS, /* an entry stayed in flux */
	DOMAIN_ENDED,
};

struct domain {
	struct dmg_audit_domain seen;
	enum domain_fate fate;
	unsigned int *groups; /* the numbers of all that share it */
	size_t group_count;
	struct suspect *suspects; /* by rising iova */
	size_t suspect_count;
};

struct domains {
	const struct audit_program *program;
	struct domain *all;
	size_t count;
	size_t suspects_dismissed;
	size_t suspects_over_limit;
	size_t suspects_unconfirmed; /* dangled at each check until the domain ended */
};

/* Leaves only confirmed suspects. */
int domains_scan(struct domains *domains, const struct audit_program *program, struct error *error);
void domains_free(struct domains *domains);

#define auto_domains __attribute__((cleanup(domains_free)))

#endif
