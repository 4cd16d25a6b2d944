/* SPDX-License-Identifier: GPL-2.0 */
/* An audit's findings in the one shape that the formats for CI need. */
#ifndef DMG_AUDIT_RESULTS_H
#define DMG_AUDIT_RESULTS_H

#include <stdio.h>

#include "base/json.h"

/*
 * Returns a new list. Each item has `rule`, `name`, `message` and `fails`, and may have
 * `fingerprint`, `function`, `module`, `file`, `line` and `stacks`. A stack has a `title` and
 * `frames`, and a frame has `text`, and may have `file` and `line`. A file under `source_root` is
 * named from there.
 */
json_object *results_of(json_object *report, const char *source_root);

void junit_write(FILE *stream, json_object *report, json_object *results);
void sarif_write(FILE *stream, json_object *report, json_object *results);

#endif
