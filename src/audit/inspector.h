/* SPDX-License-Identifier: GPL-2.0 */
/* The audit's BPF program, as the command holds it. */
#ifndef DMG_AUDIT_INSPECTOR_H
#define DMG_AUDIT_INSPECTOR_H

#include "audit.h"
#include "base/error.h"

struct inspector {
	struct audit_bpf *bpf;
	struct dmg_audit *shared; /* arguments and results */
};

/* Loads the program for this kernel, and proves that it finds its way there. */
int inspector_open(struct inspector *inspector, const char *btf_path, struct error *error);
void inspector_close(struct inspector *inspector);

#define auto_inspector __attribute__((cleanup(inspector_close)))

/* Returns an enum dmg_audit_answer, or a negative errno. */
int inspector_call(const struct inspector *inspector, enum dmg_audit_command command);

#endif
