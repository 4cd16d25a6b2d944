/* SPDX-License-Identifier: GPL-2.0 */
/* Loads and runs the audit's BPF program, which is attached to nothing. */
#ifndef DMG_AUDIT_PROGRAM_H
#define DMG_AUDIT_PROGRAM_H

#include "audit.h"
#include "base/error.h"

struct audit_program {
	struct audit_bpf *bpf;
	struct dmg_audit *shared; /* arguments and results */
};

/* Loads the program for this kernel, and checks that it can find this process's own stack. */
int audit_program_open(struct audit_program *program, const char *btf_path, struct error *error);
void audit_program_close(struct audit_program *program);

/* Returns an enum dmg_audit_result, or a negative errno. */
int audit_program_run(const struct audit_program *program, enum dmg_audit_command command);

#endif
