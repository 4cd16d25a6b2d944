/* SPDX-License-Identifier: GPL-2.0 */
/* Walks every mm once, and confirms the suspects. */
#ifndef DMG_AUDIT_SCAN_H
#define DMG_AUDIT_SCAN_H

#include <stdbool.h>
#include <stddef.h>

#include "audit/kernel_pages.h"
#include "audit/suspects.h"

struct address_space {
	struct dmg_audit_task *tasks; /* all that share the mm, sorted by process */
	size_t task_count;
	size_t tasks_gone;
	bool has_ended;
	struct suspect *suspects; /* by rising address */
	size_t suspect_count;
};

struct scan {
	struct audit_program program;
	struct kernel_pages kernel_pages;
	struct dmg_audit_task *tasks;
	size_t task_count;
	struct address_space *spaces;
	size_t space_count;
	size_t spaces_ended; /* before their walk did */
	size_t suspects_kept;
	size_t suspects_dismissed;
	size_t suspects_over_limit;
	size_t suspects_unconfirmed;  /* dangled at each check until the process exited */
	unsigned int unconfirmed_pid; /* the last such process */
};

int scan_run(struct scan *scan, const char *btf_path, struct error *error);
void scan_free(struct scan *scan);

#define auto_scan __attribute__((cleanup(scan_free)))

/* Runs the program on any task that still uses the mm. DMG_AUDIT_GONE means that none does. */
int scan_run_in_space(const struct scan *scan, struct address_space *space,
		      enum dmg_audit_command command);

#endif
