/* SPDX-License-Identifier: GPL-2.0 */
/* The files to which an audit writes its report, beside standard output. */
#ifndef DMG_AUDIT_REPORT_FILES_H
#define DMG_AUDIT_REPORT_FILES_H

#include <stdio.h>

#include "base/error.h"
#include "base/json.h"

enum report_format {
	REPORT_JSON,
	REPORT_JUNIT,
	REPORT_SARIF,
	REPORT_FORMAT_COUNT,
};

struct report_files {
	const char *paths[REPORT_FORMAT_COUNT]; /* NULL where none is wanted */
	const char *source_root;		/* NULL for the working directory */
	FILE *streams[REPORT_FORMAT_COUNT];
};

/* Empties them before the audit, so that none outlives a failure with an earlier verdict. */
int report_files_open(struct report_files *files, struct error *error);

/* Writes and closes all that are open, even if one fails. */
int report_files_write(struct report_files *files, json_object *report, struct error *error);

#endif
