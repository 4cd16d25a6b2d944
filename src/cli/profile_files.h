/* SPDX-License-Identifier: GPL-2.0 */
/* The verbs of `dmguard profile` that work on files, and need no daemon. */
#ifndef DMG_CLI_PROFILE_FILES_H
#define DMG_CLI_PROFILE_FILES_H

#include "kernel/modules.h"

struct profile_request {
	const char *subject; /* the verb's FILE or NAME */
	const char *btf_path;
	struct module_btfs btfs;
	bool as_json;
};

/* Each returns the exit status. */
int profile_files_init(const struct profile_request *request);
int profile_files_check(const struct profile_request *request);

#endif
