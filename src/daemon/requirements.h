/* SPDX-License-Identifier: GPL-2.0 */
/* Compares the monitor with the coverage that the policy requires. */
#ifndef DMG_DAEMON_REQUIREMENTS_H
#define DMG_DAEMON_REQUIREMENTS_H

#include "daemon/coverage.h"

/* A new array of the unmet requirements, as the policy spells them. */
json_object *requirements_unmet(const struct coverage *coverage, const struct policy *policy);

#endif
