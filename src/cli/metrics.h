/* SPDX-License-Identifier: GPL-2.0 */
/* The status in Prometheus' text format. */
#ifndef DMG_CLI_METRICS_H
#define DMG_CLI_METRICS_H

#include "base/json.h"

/* NULL stands for a daemon that does not answer. */
void metrics_print(json_object *status);

#endif
